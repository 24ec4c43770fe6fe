"""The real SDKs, over a mock transport."""

import asyncio
import json
from contextlib import suppress

import anthropic
import httpx2
import openai
import pytest
from pydantic import BaseModel, Field

from blackboard import (
    Agent,
    AuthorityError,
    Budget,
    Context,
    InputError,
    Model,
    ModelError,
    ModelInvalid,
    ModelRefused,
    ModelTruncated,
    Runtime,
    Status,
    events,
)
from blackboard.llm import Models, Session
from blackboard.testing import FakeContext, ScriptedModel
from tests.support import A, Out, Pass, gated, server, step

APIS = ["anthropic", "openai", "openai-chat"]
NAMES = {"anthropic": "claude-haiku-4-5", "openai": "gpt-5.4-mini", "openai-chat": "gpt-5.4-mini"}


def body(api, text="", stop="end", tool=None, usage=True):
    if api == "anthropic":
        content = [
            {"type": "tool_use", "id": "c1", "name": tool[0], "input": tool[1]}
            if tool
            else {"type": "text", "text": text}
        ]
        reason = {"end": "end_turn", "cut": "max_tokens", "refused": "refusal"}.get(stop, stop)
        made = {
            "content": content,
            "stop_reason": reason,
            "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10},
        }
    elif api == "openai":
        part = (
            {"type": "refusal", "refusal": "no"}
            if stop == "refused"
            else {"type": "output_text", "text": text}
        )
        call = tool and {
            "type": "function_call",
            "call_id": "c1",
            "name": tool[0],
            "arguments": json.dumps(tool[1]),
        }
        made = {
            "status": "incomplete" if stop == "cut" else "completed",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }
        made["output"] = [call or {"type": "message", "role": "assistant", "content": [part]}]
    else:
        calls = tool and [
            {"id": "c1", "type": "function", "function": {"name": tool[0], "arguments": json.dumps(tool[1])}}
        ]
        message = {
            "role": "assistant",
            "content": text,
            "tool_calls": calls,
            "refusal": "no" if stop == "refused" else None,
        }
        made = {"choices": [{"message": message, "finish_reason": "length" if stop == "cut" else "stop"}]}
        made["usage"] = {"prompt_tokens": 100, "completion_tokens": 10}
    return httpx2.Response(200, json={key: value for key, value in made.items() if usage or key != "usage"})


def client_for(api, url, **options):
    cls, url = (anthropic.Anthropic, url) if api == "anthropic" else (openai.OpenAI, f"{url}/v1")
    return cls(api_key="dummy", base_url=url, **options)


def mocked(api, *responses, name=None, **options):
    sent = []

    def handle(request):
        sent.append(json.loads(request.content))
        return responses[min(len(sent), len(responses)) - 1]

    client = client_for(
        api, "http://127.0.0.1:9", http_client=httpx2.Client(transport=httpx2.MockTransport(handle))
    )
    return Model(f"{api}:{name or NAMES[api]}", client=client, **options), sent


def llm(model):
    return Session(Models(model))


def asker(body=lambda ctx: Out(text=ctx.llm.text("hi")), **options):
    agent = Agent("a")
    agent.goal(step("ask", Out, body, ctx=Context), **options)
    return agent


class Plain(BaseModel):
    either: int | str
    inner: A = Field(description="nested")
    size: int = Field(default=3, ge=0)


class Mapped(BaseModel):
    counts: dict[str, int]


class Paired(BaseModel):
    pair: tuple[int, str]


class Tree(BaseModel):
    child: "Tree | None" = Field(default=None, description="itself")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "value",
    [Plain(either="x", inner=A()), Mapped(counts={"a": 1}), Paired(pair=(1, "a")), Tree(child=Tree())],
    ids=lambda v: type(v).__name__,
)
def test_a_type_round_trips_natively_or_through_the_prompt(api, value):
    model, sent = mocked(api, body(api, value.model_dump_json()))
    assert llm(model).create(type(value), "go") == value
    assert ("json_schema" in json.dumps(sent[0])) == isinstance(value, Plain)
    assert isinstance(value, Plain) or "fits this schema" in json.dumps(sent[0])
    assert api != "openai" or sent[0]["store"] is False


@pytest.mark.parametrize(
    ("api", "stop", "error"),
    [
        *((api, "cut", ModelTruncated) for api in APIS),
        *((api, "refused", ModelRefused) for api in APIS),
        ("anthropic", "schema_enforcement_failed", ModelInvalid),
    ],
)
def test_the_stop_reason_is_checked_before_valid_json(api, stop, error):
    model, sent = mocked(api, body(api, '{"n": 1}', stop))
    with pytest.raises(error):
        llm(model).create(A, "go")
    assert len(sent) == 1


def test_fenced_json_with_backticks_is_parsed_whole():
    reply = '<think>{"text": "a much, much longer draft of it"}</think>'
    reply += 'Given {} here [as asked]:\n```json\n{"text": "use ```{x}``` here"}\n```'
    assert FakeContext(ScriptedModel(reply)).llm.create(A, "go").text == "use ```{x}``` here"


@pytest.mark.parametrize("api", APIS)
def test_a_server_that_ignores_the_schema_is_repaired_within_a_bound(api):
    model, sent = mocked(api, body(api, "Sure!"), body(api, '{"n": "x"}'), body(api, '{"n": 1}'))
    assert llm(model).create(A, "go").n == 1
    assert "valid integer" in json.dumps(sent[2])
    model, sent = mocked(api, body(api, "Sure!"))
    with pytest.raises(ModelInvalid, match="3 tries"):
        llm(model).create(A, "go")


@pytest.mark.parametrize("api", APIS)
def test_tools_are_validated_and_their_loop_is_bounded(api):
    async def double(n: int) -> int:
        return 2 * n

    model, sent = mocked(
        api, body(api, tool=("double", {"n": "x"})), body(api, tool=("double", {"n": 2100})), body(api, "ok")
    )
    assert asyncio.run(llm(model).atext("go", tools=[double])) == "ok"
    assert "valid integer" in json.dumps(sent[1]) and "4200" in json.dumps(sent[2])
    with pytest.raises(ModelError, match="8 rounds"):
        llm(mocked(api, body(api, tool=("double", {"n": 1})))[0]).text("go", tools=[double])


def test_a_model_gets_no_effect_promotion_or_approval():
    def takes_one(granted: Pass) -> str: ...

    session, (rule, effect, *_) = llm(ScriptedModel()), (d.function for d in gated(effect=True)._declarations)
    for tool in (rule, effect, takes_one):
        with pytest.raises(AuthorityError):
            session.text("go", tools=[tool])
    with pytest.raises(AuthorityError):
        session.create(Pass, "go")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("wait", "options", "requests"), [("3600", {"timeout": 30}, 1), ("0", {}, 3), ("0", {"retry": 1}, 2)]
)
def test_one_layer_retries_within_the_steps_timeout(api, wait, options, requests):
    model, sent = mocked(api, httpx2.Response(429, headers={"retry-after": wait}, json={}))
    assert "429" in str(Runtime(llm=model).run(asker(**options)).error)
    assert len(sent) == requests


def test_a_role_falls_back_and_a_misspelt_one_is_an_error():
    down = mocked("openai", httpx2.Response(503, headers={"retry-after": "0"}))[0]
    session = llm({"cheap": ScriptedModel("small"), "best": [down, ScriptedModel("b")]})
    assert (session.text("go", role="cheap"), session.choose(["a", "b"], "go", role="best")) == ("small", "b")
    with pytest.raises(ModelError, match="cheap or best"):
        session.text("go", role="bset")


@pytest.mark.parametrize("api", APIS)
def test_usage_is_priced_per_step_and_never_free(api):
    run = Runtime(llm=mocked(api, body(api, "x"))[0]).run(asker())
    assert (run.usage_by_step["ask"].tokens, run.usage.dollars > 0) == (110, True)
    run = Runtime(llm=mocked(api, body(api, "x", usage=False), name="new", price=(1e6, 1e6))[0]).run(asker())
    assert run.usage.dollars == run.usage.tokens > 0


def test_a_dollar_budget_with_no_known_price_is_refused_up_front():
    model, sent = mocked("openai", body("openai", "x"), name="unheard-of")
    with pytest.raises(InputError, match="price of unheard-of"):
        Runtime(llm=model).run(asker(), budget=Budget(dollars=1))
    assert sent == []
    assert Runtime(llm=model).run(asker()).usage.dollars is None


@pytest.mark.parametrize("budget", [Budget(tokens=150), Budget(dollars=150)])
def test_a_spent_budget_stops_the_run_even_if_the_step_catches_it(budget):
    def greedy(ctx):
        try:
            while True:
                ctx.llm.text("more")
        except ModelError:
            return Out()

    model, sent = mocked("openai", body("openai", "x"), price=(1e6, 1e6))
    assert (Runtime(llm=model).run(asker(greedy), budget=budget).status, len(sent)) == (Status.STOPPED, 2)


def test_a_test_cannot_reach_a_hosted_model_by_accident(monkeypatch):
    monkeypatch.setattr(anthropic, "Anthropic", lambda **options: pytest.fail("a client was made"))
    assert "A test tried to reach" in str(Runtime(llm="anthropic:claude-haiku-4-5").run(asker()).error)


class Pet(BaseModel):
    legs: int


@pytest.mark.parametrize("api", APIS)
def test_a_real_model_answers_streams_and_truncates(monkeypatch, api):
    url = server("MODEL")
    for name, value in {
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_API_KEY": "dummy",
        "OPENAI_API_KEY": "dummy",
    }.items():
        monkeypatch.setenv(name, value)
    agent = asker(
        lambda ctx: Out(text=ctx.llm.text("Reply with one word: what colour is grass?", max_tokens=60))
    )
    *seen, last = Runtime(llm=f"{api}:local").stream(agent)
    assert (
        "".join(event.text for event in seen if isinstance(event, events.Token)) == last.run.result.text != ""
    )
    with pytest.raises(ModelTruncated):
        llm(f"{api}:local").text("Tell a long story.", max_tokens=16)
    if api == "openai-chat":
        assert isinstance(llm(f"{api}:local").create(Pet, "Describe a dog.", max_tokens=60).legs, int)


@pytest.mark.parametrize("api", APIS)
def test_a_real_model_calls_a_tool(api):
    cities = []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "sunny"

    with client_for(api, server("MODEL")) as client, suppress(ModelTruncated):
        llm(Model(f"{api}:local", client=client)).text(
            "What is the weather in Paris?", tools=[get_weather], max_tokens=60
        )
    assert cities[0] == "Paris"
