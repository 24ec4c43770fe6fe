"""What every way to a model must do: blocking and awaited, whole and streamed."""

import asyncio
import json
from contextlib import suppress
from contextvars import ContextVar
from functools import partial

import httpx2
import pytest
from pydantic import BaseModel, Field, create_model

from blackboard import (
    Agent,
    Context,
    File,
    Image,
    InputError,
    Message,
    ModelError,
    ModelInvalid,
    ModelRefused,
    ModelTruncated,
    Runtime,
    events,
)
from blackboard.models import ModelCaller, Models, Unavailable
from blackboard.testing import ScriptedModel
from tests.models.servers import PATHS, PDF, PNG, Says, error, llm, mocked, model_at
from tests.support import A, B, Out, server

pytestmark = pytest.mark.parametrize("api", [*PATHS[:3], pytest.param(PATHS[3], marks=pytest.mark.slow)])


class Caller:
    """Makes one model call inside a run, and returns or raises what the step met."""

    def __init__(self, api, awaited, streamed):
        self.api, self.awaited, self.streamed, self.events = api, awaited, streamed, []

    def script(self, *replies, **options):
        self.model, self.sent = mocked(self.api, *replies, awaited=self.awaited, **options)
        return self

    def __call__(self, method, *arguments, **options):
        agent, got, rt = Agent("a"), [], Runtime(llm=self.model)

        def blocking(ctx: Context) -> Out:
            got.append(getattr(ctx.llm, method)(*arguments, **options))
            return Out()

        async def awaited(ctx: Context) -> Out:
            got.append(await getattr(ctx.llm, f"a{method}")(*arguments, **options))
            return Out()

        agent.goal(awaited if self.awaited else blocking)
        self.events = list(rt.stream(agent)) if self.streamed else []
        self.run = self.events[-1].run if self.streamed else rt.run(agent)
        if self.run.error:
            raise self.run.error
        return got[0]

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def tokens(self):
        return "".join(event.text for event in self.seen(events.Token))

    def request(self, n=0):
        return json.dumps(self.sent[n], ensure_ascii=False)


@pytest.fixture(
    params=[
        (False, False),
        (True, True),
        *(pytest.param(way, marks=pytest.mark.slow) for way in [(False, True), (True, False)]),
    ],
    ids=str,
)
def call(api, request, monkeypatch):
    monkeypatch.setattr(Unavailable, "pause", lambda self, failures: self.retry_after or 0)
    return Caller(api, *request.param)


class Plain(BaseModel):
    either: int | str
    inner: A = Field(description="nested")
    size: int = Field(default=3, ge=0)


class Mapped(BaseModel):
    counts: dict[str, int]


class Tree(BaseModel):
    child: "Tree | None" = Field(default=None, description="itself")


def test_a_conversation_keeps_its_roles_and_attachments_in_order(call):
    photo, bill = Image(PNG), File(PDF, name="bill.pdf")
    history = [
        Message.user("first"),
        Message.assistant("second"),
        "third",
        photo,
        bill,
        File("東京", name="a.txt"),
    ]
    assert call.script("Hello there")("text", history, system="Be kind") == "Hello there"
    places = [
        call.request().index(part)
        for part in ("first", '"assistant"', "third", photo.encoded, bill.encoded, "東京")
    ]
    assert places == sorted(places) and "Be kind" in call.request()
    assert call.tokens == "Hello there" * call.streamed and call.run.usage.tokens == 110


@pytest.mark.parametrize(
    "value", [Plain(either="x", inner=A()), Mapped(counts={"a": 1}), Tree(child=Tree())], ids=repr
)
def test_a_type_is_enforced_where_it_can_be_and_is_otherwise_in_the_prompt(call, value):
    assert call.script(value.model_dump_json())("create", type(value), "go") == value
    assert ("json_schema" in call.request()) == isinstance(value, Plain)
    assert isinstance(value, Plain) or "fits this schema" in call.request()
    assert call.tokens == value.model_dump_json() * call.streamed


def test_a_union_and_a_list_are_made(call):
    assert type(call.script('{"result": {"kind": "B", "value": {"n": 1}}}')("create", A | B, "go")) is B
    assert call.script('{"items": [{"n": 1}, {"n": 2}]}')("create", list[A], "go") == [A(n=1), A(n=2)]


@pytest.mark.parametrize(("stop", "raised"), [("cut", ModelTruncated), ("refused", ModelRefused)])
def test_the_stop_reason_is_checked_before_valid_json(call, stop, raised):
    with pytest.raises(raised):
        call.script(Says('{"n": 1}', stop))("create", A, "go")
    assert len(call.sent) == 1


def test_an_empty_reply_is_invalid_and_thinking_is_no_answer(call):
    for text in ("", "<think>only a draft</think>"):
        with pytest.raises(ModelInvalid, match="empty"):
            call.script(text)("text", "go")
    assert call.script("<think>a long draft of it</think>\nFinal")("text", "go") == "Final"
    assert call.tokens.strip() == "Final" * call.streamed


def test_an_invalid_reply_is_repaired_within_a_bound(call):
    assert call.script("Sure!", '{"n": "x"}', '{"n": 1}')("create", A, "go").n == 1
    assert "valid integer" in call.request(2)
    with pytest.raises(ModelInvalid, match="3 tries"):
        call.script("Sure!")("create", A, "go")


def test_a_schema_that_the_server_refuses_goes_in_the_prompt(call):
    call.script(error(400, "The compiled grammar is too large", "invalid_request_error"), '{"n": 1}')
    assert call("create", A, "go").n == 1
    assert "json_schema" in call.request(0) and "json_schema" not in call.request(1)


WHO = ContextVar("who", default="nobody")


def test_tools_are_checked_streamed_and_get_the_models_own_blocks_back(call):
    async def weather(unit: str, city: str, key: str) -> dict:
        return {"city": "東京", "asked": city, "for": WHO.get(), "with": unit + key}

    token = WHO.set("ada")
    call.script(
        Says(tool=("weather", {"city": "x", "key": "mine"})), Says(tool=("weather", {"city": "x"})), "Sunny"
    )
    assert call("text", "go", tools=[partial(weather, "C", key="K")]) == "Sunny"
    WHO.reset(token)
    assert "Extra inputs" in call.request(1) and "OPAQUE" in call.request(1)
    assert all(part in call.request(2) for part in ("東京", "ada", "CK"))
    if call.streamed:
        assert [json.loads(one.arguments)["city"] for one in call.seen(events.ToolCalled)] == ["x", "x"]
        assert ([one.failed for one in call.seen(events.ToolReturned)], call.tokens) == (
            [True, False],
            "Sunny",
        )


def test_a_tool_may_return_a_picture_and_the_rounds_are_bounded(call):
    def look() -> Image:
        return Image(PNG)

    with pytest.raises(ModelError, match=r"2 rounds\. Raise max_rounds="):
        call.script(Says(tool=("look", {})))("text", "go", tools=[look], max_rounds=2)
    assert len(call.sent) == 3 and Image(PNG).encoded in call.request(1)


@pytest.mark.parametrize("fallback", PATHS[:3:2])
def test_a_fallback_continues_from_the_tools_that_ran(call, fallback):
    ran = []

    def count() -> int:
        ran.append(1)
        return 4242

    call.script(Says(tool=("count", {})), error(500))
    second, sent = mocked(fallback, "done")
    call.model = [call.model, second]
    assert (call("text", "go", tools=[count]), ran) == ("done", [1])
    assert "4242" in json.dumps(sent) and "OPAQUE" not in json.dumps(sent)


def test_settings_reach_the_provider_and_a_calls_own_win(call):
    extra = {"extra_body": {"mark": 7}} if call.api == "pydantic-ai" else {"mark": 7}
    call.script("ok", settings={"temperature": 0.9, "extra": extra})(
        "text", "go", settings={"temperature": 0.2}
    )
    assert (call.sent[0]["temperature"], call.sent[0]["mark"]) == (0.2, 7) and "16384" in call.request()
    call.script("ok", name="claude-opus-5" if call.api == "anthropic" else None)(
        "text", "go", settings={"reasoning": "low"}
    )
    assert 'effort": "low"' in call.request()


@pytest.mark.parametrize(
    ("status", "code", "remedy", "requests"),
    [
        (401, "authentication_error", "API key", 1),
        (404, "not_found_error", "model's name", 1),
        (413, "request_too_large", "Shorten the prompt", 1),
        (429, "insufficient_quota", "Add credit", 1),
        (400, "content_filter", "Reword", 1),
        (500, "api_error", "Try again", 3),
        (529, "overloaded_error", "Try later", 5),
    ],
)
def test_an_errors_remedy_and_retries_fit_its_cause(call, status, code, remedy, requests):
    with pytest.raises(ModelError, match=remedy):
        call.script(error(status, "no", code))("text", "go")
    assert len(call.sent) == requests


def test_an_error_in_mid_stream_is_tried_again(api, monkeypatch):
    monkeypatch.setattr(Unavailable, "pause", lambda self, failures: 0)
    broken = {"type": "error", "error": {"type": "overloaded_error", "message": "later"}}
    call = Caller(api, awaited=False, streamed=True).script(Says("half", then=broken), "whole")
    assert (call("text", "go"), len(call.seen(events.ModelRetrying))) == ("whole", 1)


def test_a_stream_that_just_stops_is_no_answer(api, monkeypatch):
    monkeypatch.setattr(Unavailable, "pause", lambda self, failures: 0)
    call = Caller(api, awaited=True, streamed=True).script(Says("Your refund is", then={}), "not approved")
    assert call("text", "go") == "not approved"


@pytest.mark.parametrize("body", [{"html": "<h1>Bad gateway</h1>"}, {"json": {"error": {"message": "down"}}}])
def test_an_unreadable_response_is_tried_again(call, body):
    assert call.script(httpx2.Response(200, **body), "whole")("text", "go") == "whole"


def test_a_scripted_outage_moves_to_the_fallback(api):
    assert ModelCaller(Models([ScriptedModel(ConnectionError()), mocked(api, "ok")[0]])).text("go") == "ok"


def test_an_async_client_serves_a_sync_step_and_a_sync_client_an_async_one(api):
    assert llm(mocked(api, "one", awaited=True)[0]).text("go") == "one"
    assert asyncio.run(llm(mocked(api, "two")[0]).atext("go")) == "two"


def test_what_no_model_can_take_is_refused_before_anything_is_sent(api):
    model, sent = mocked(api, "ok")
    for prompt in ([], " ", [b"bytes"], ["a", Message.assistant("b")], [Message.assistant(Image(PNG)), "a"]):
        with pytest.raises(InputError):
            llm(model).text(prompt)
    assert sent == []


Pet = create_model("Pet", legs=(int, ...))


def real_model(api):
    call = Caller(api, awaited=True, streamed=True)
    call.model = model_at(api, server("MODEL"), name="local", awaited=True)
    return call


def test_a_real_model_follows_a_conversation_streams_and_truncates(api):
    call = real_model(api)
    history = [
        Message.user("My name is Ada."),
        Message.assistant("Hello."),
        "Reply with one word: what is my name?",
    ]
    assert "Ada" in call("text", history, max_tokens=60, settings={"temperature": 0}) and "Ada" in call.tokens
    with pytest.raises(ModelTruncated):
        call("text", "Tell a long story.", max_tokens=2)
    if api == "openai-chat":
        assert isinstance(call("create", Pet, "Describe a dog.", max_tokens=60).legs, int)


def test_a_real_model_calls_a_tool(api):
    call, cities = real_model(api), []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "sunny"

    with suppress(ModelTruncated):
        call("text", "What is the weather in Paris?", tools=[get_weather], max_tokens=40)
    assert cities[0] == "Paris" and call.seen(events.ToolReturned)[0].text == "sunny"
