"""What is particular to each API, and that every value which its SDK names has been decided."""

import asyncio
import json
import subprocess
import sys
import time
from typing import get_args

import anthropic
import httpx2
import openai
import pytest
from pydantic import create_model

from blackboard import (
    Image,
    InputError,
    Model,
    ModelError,
    ModelInvalid,
    ModelRefused,
    ModelTruncated,
    Runtime,
    events,
)
from blackboard.models import Unavailable
from blackboard.testing import ScriptedModel
from tests.models.servers import APIS, PNG, Says, asker, error, llm, mocked, said, whole
from tests.support import A, Out, server


def literals(hint):
    return {word for part in get_args(hint) for word in ([part] if isinstance(part, str) else literals(part))}


def test_every_finish_reason_of_pydantic_ai_is_handled():
    from pydantic_ai.messages import FinishReason

    from blackboard.models._library_messages import FINISHES

    assert literals(FinishReason) == set(FINISHES)


@pytest.mark.parametrize(
    ("api", "says", "raised", "words"),
    [
        ("anthropic", Says("{}", "schema_enforcement_failed"), ModelInvalid, "Simplify"),
        ("anthropic", Says("{}", "model_context_window_exceeded"), ModelTruncated, "Shorten the prompt"),
        (
            "anthropic",
            Says("{}", "refusal", body={"stop_details": {"explanation": "malware"}}),
            ModelRefused,
            "malware",
        ),
        ("anthropic", Says("{}", "brand_new"), ModelError, "does not know"),
        ("openai-chat", Says("{}", "brand_new"), ModelError, "does not know"),
        ("openai", Says("{}", body={"status": "brand_new"}), ModelError, "does not know"),
        (
            "openai",
            Says(
                body={
                    "status": "failed",
                    "error": {
                        "code": "misalignment_policy_violation",
                        "message": "m",
                    },
                }
            ),
            ModelRefused,
            "Reword",
        ),
        (
            "openai",
            Says(body={"status": "failed", "error": {"code": "image_too_large", "message": "m"}}),
            ModelError,
            "smaller",
        ),
    ],
)
def test_a_reply_that_did_not_end_well_is_neither_used_nor_tried_again(api, says, raised, words):
    model, sent = mocked(api, says)
    with pytest.raises(raised, match=words):
        llm(model if raised is ModelInvalid else [model, ScriptedModel(A())]).create(A, "go")
    assert len(sent) == 1


def test_commentary_is_not_the_answer():
    output = [
        said('{"n": 1, "text": "a much longer first thought"}', phase="commentary"),
        said('{"n": 2}', phase="final_answer"),
    ]
    model, _ = mocked("openai", Says(body={"output": output}))
    assert llm(model).create(A, "go").n == 2
    assert (
        "".join(e.text for e in Runtime(llm=model).stream(asker()) if isinstance(e, events.Token))
        == '{"n": 2}'
    )


def test_a_paused_turn_is_sent_back_and_continued():
    model, sent = mocked("anthropic", Says("One, ", "pause_turn"), "two.")
    assert llm(model).text("go") == "One, two."
    assert sent[1]["messages"][-1] == {"role": "assistant", "content": [{"type": "text", "text": "One, "}]}


def completion(**message):
    return Says(body={"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]})


@pytest.mark.parametrize("streamed", [False, True])
def test_content_in_parts_is_read_and_a_calls_own_fields_go_back(streamed):
    def look() -> str:
        return "x"

    signed = {
        "type": "function",
        "function": {"name": "look", "arguments": "{}"},
        "extra_content": {"thought_signature": "SIG"},
    }
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "draft"}]},
        {"type": "text", "text": "Final"},
    ]
    model, sent = mocked("openai-chat", completion(tool_calls=[signed]), completion(content=parts))
    rt, agent = Runtime(llm=model), asker(lambda ctx: Out(text=ctx.llm.text("go", tools=[look])))
    assert (list(rt.stream(agent))[-1].run if streamed else rt.run(agent)).result.text == "Final"
    [call] = sent[1]["messages"][1]["tool_calls"]
    assert (
        call["extra_content"] == signed["extra_content"]
        and call["id"] == sent[1]["messages"][2]["tool_call_id"]
    )


@pytest.mark.parametrize("api", APIS)
@pytest.mark.slow
def test_a_stream_that_breaks_off_is_tried_again_and_one_answered_whole_is_read(api):
    answers = [httpx2.Response(200, json=whole(api, Says("whole"))) for _ in range(2)]
    model, sent = mocked(api, Says("half", then={}), *answers)
    assert list(Runtime(llm=model).stream(asker()))[-1].run.result.text == "whole"
    assert [bool(request.get("stream")) for request in sent] == [True, True, False]


def test_a_schema_past_anthropics_limits_goes_in_the_prompt_at_once():
    fields = {f"f{n}": (int | None, None) for n in range(18)}
    model, sent = mocked("anthropic", "{}")
    llm(model).create(create_model("Big", **fields), "go")
    assert len(sent) == 1 and "json_schema" not in json.dumps(sent) and "fits this schema" in json.dumps(sent)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://eu.api.openai.com", "max_completion_tokens"),
        ("https://shop.openai.azure.com", "max_completion_tokens"),
        ("http://127.0.0.1:9", "max_tokens"),
    ],
)
def test_the_token_limit_has_the_name_that_its_host_takes(url, name):
    model, sent = mocked("openai-chat", "ok", url=url)
    llm(model).text("go")
    assert [key for key in sent[0] if key.startswith("max_")] == [name]


def test_a_token_limit_that_a_server_refuses_is_renamed_or_if_it_is_the_default_left_out():
    model, sent = mocked(
        "openai-chat", error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'."), "ok"
    )
    assert llm(model).text("go", max_tokens=5) == "ok" and sent[1]["max_completion_tokens"] == 5
    too_large = error(400, "'max_tokens' is too large. This model's maximum context length is 8192")
    model, sent = mocked("openai-chat", too_large, "ok", too_large)
    assert llm(model).text("go") == "ok" and "max_tokens" not in sent[1]
    with pytest.raises(ModelError, match="too large"):
        llm(model).text("go", max_tokens=9000)


@pytest.mark.parametrize(
    ("api", "name", "settings"),
    [
        ("anthropic", "claude-opus-5-6", {"temperature": 0}),
        ("anthropic", "claude-haiku-4-5", {"temperature": 0, "reasoning": "low"}),
        ("anthropic", "claude-haiku-4-5", {"temperature": 1.5}),
        ("openai", None, {"temperature": 0, "reasoning": "high"}),
        ("openai", "gpt-6.1-sol", {"temperature": 0}),
        ("pydantic-ai", "gpt-4o", {"reasoning": "high"}),
    ],
)
def test_a_setting_that_a_model_or_its_fallback_cannot_take_is_refused_before_anything_is_sent(
    api, name, settings
):
    (model, sent), first = mocked(api, "ok", name=name), ScriptedModel("ok")
    with pytest.raises(InputError, match="nothing was sent"):
        llm([first, model]).text("go", settings=settings)
    assert sent == first.prompts == []


def test_a_pydantic_ai_model_that_reads_no_images_says_so():
    from pydantic_ai.models.test import TestModel

    with pytest.raises(InputError, match="reads images"):
        llm(TestModel(profile={"supports_image_input": False})).text(["go", Image(PNG)])
    assert llm(Model(TestModel(custom_output_text="hi"))).text("go") == "hi"


@pytest.mark.parametrize(
    "settings", [{"temprature": 1}, {"temperature": True}, {"reasoning": "lots"}, {"extra": 1}, []]
)
def test_a_mistaken_setting_is_refused(settings):
    with pytest.raises(InputError, match="setting"):
        Model("openai:any", settings=settings)


def test_anthropic_is_asked_to_cache_what_is_likely_to_be_resent_and_older_models_get_a_thinking_budget():
    def look() -> str: ...

    model, sent = mocked("anthropic", "ok")
    for options in (
        {},
        {"tools": [look]},
        {"tools": [look], "settings": {"cache": False}},
        {"settings": {"cache": "1h", "reasoning": "low"}},
    ):
        llm(model).text("go", **options)
    assert [one.get("cache_control") for one in sent] == [
        None,
        {"type": "ephemeral", "ttl": "5m"},
        None,
        {"type": "ephemeral", "ttl": "1h"},
    ]
    assert sent[-1]["thinking"]["budget_tokens"] < sent[-1]["max_tokens"]


@pytest.mark.parametrize(
    ("api", "name", "plain", "written"),
    [
        (
            "anthropic",
            "claude-haiku-4-5",
            {"input_tokens": 9000},
            {"input_tokens": 0, "cache_creation_input_tokens": 9000},
        ),
        (
            "openai",
            "gpt-5.6-sol",
            {"input_tokens": 9000},
            {"input_tokens": 9000, "input_tokens_details": {"cache_write_tokens": 9000}},
        ),
        (
            "openai-chat",
            "gpt-5.6-sol",
            {"prompt_tokens": 9000},
            {"prompt_tokens": 9000, "prompt_tokens_details": {"cache_write_tokens": 9000}},
        ),
    ],
)
def test_writing_to_the_cache_is_priced(api, name, plain, written):
    cheap, dear = (
        Runtime(
            llm=mocked(
                api,
                Says(
                    "x", body={"usage": usage | {"output_tokens": 1, "completion_tokens": 1}, "model": name}
                ),
                name=name,
            )[0]
        ).run(asker())
        for usage in (plain, written)
    )
    assert dear.usage.dollars > cheap.usage.dollars


def test_an_overloaded_server_gets_growing_pauses_that_differ(monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    for _ in range(2):
        assert llm(mocked("anthropic", *[error(529)] * 3, "ok")[0]).text("go") == "ok"
    assert pauses[:3] == sorted(pauses[:3]) != pauses[3:] and sum(pauses[:3]) > 5


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("wait", "options", "requests"), [("3600", {"timeout": 30}, 1), ("0", {}, 3), ("0", {"retry": 1}, 2)]
)
def test_one_layer_retries_within_the_steps_timeout(api, wait, options, requests):
    model, sent = mocked(api, error(429, **{"retry-after": wait}))
    assert isinstance(Runtime(llm=model).run(asker(**options)).error, Unavailable)
    assert len(sent) == requests


def test_a_sync_call_on_the_loop_of_its_async_client_is_refused_and_does_not_hang():
    async def main():
        await session.atext("go")
        with pytest.raises(InputError, match="await"):
            session.text("go")

    session = llm(mocked("openai", "ok", awaited=True)[0])
    asyncio.run(main())


@pytest.mark.parametrize("key", ["", "dummy"])
def test_a_test_cannot_reach_a_model_that_is_not_on_loopback(monkeypatch, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://model.invalid")
    monkeypatch.setattr(httpx2.AsyncClient, "send", lambda *_, **__: pytest.fail("a request was sent"))
    assert "A test tried to reach" in str(Runtime(llm="anthropic:claude-haiku-4-5").run(asker()).error)


@pytest.mark.parametrize("api", APIS)
def test_a_model_named_by_a_string_makes_native_async_calls_on_each_new_loop(monkeypatch, api):
    url = server("MODEL")
    for name, value in {"ANTHROPIC": url, "OPENAI": f"{url}/v1"}.items():
        monkeypatch.setenv(f"{name}_BASE_URL", value)
        monkeypatch.setenv(f"{name}_API_KEY", "dummy")
    session, asked = llm(f"{api}:local"), "Reply with one word: what colour is grass?"
    assert session.text(asked, max_tokens=60)
    monkeypatch.setattr(
        type(session._models.roles["default"][0].provider),
        "complete",
        lambda *_: pytest.fail("it took a thread"),
    )
    assert all(asyncio.run(session.atext(asked, max_tokens=60)) for _ in range(2))


@pytest.mark.parametrize(
    ("api", "name", "level", "sent_as"),
    [
        ("openai", "gpt-6.1-sol", "none", '"effort": "low"'),
        ("openai", "gpt-5.4-pro", "max", '"effort": "xhigh"'),
        ("anthropic", "claude-opus-5", "minimal", '"effort": "low"'),
        ("openai-chat", "my-local-model", "low", '"reasoning_effort": "low"'),
        ("openai", "my-local-model", "high", '"effort": "high"'),
    ],
)
def test_a_level_of_reasoning_is_the_nearest_that_the_model_has(api, name, level, sent_as):
    model, sent = mocked(api, "ok", name=name)
    llm(model).text("go", settings={"reasoning": level})
    assert sent_as in json.dumps(sent)


@pytest.mark.parametrize(
    "words",
    [
        "You have reached your specified API usage limits. You will regain access on 2027-01-01.",
        "Budget has been exceeded! Current cost: 10.2, Max budget: 10",
        "Your credit balance is too low to access the Anthropic API.",
    ],
)
def test_a_spending_limit_moves_to_the_fallback_at_once(words):
    model, sent = mocked("anthropic", error(400, words, "invalid_request_error"))
    assert llm([model, ScriptedModel("ok")]).text("go") == "ok"
    assert len(sent) == 1


def test_a_system_text_that_runs_share_has_a_cache_breakpoint():
    model, sent = mocked("anthropic", "ok")
    llm(model).text("go", system="A long manual.")
    assert sent[0]["system"][-1]["cache_control"]["type"] == "ephemeral"


@pytest.mark.parametrize(
    ("api", "name", "body"),
    [
        ("openai", "gpt-5.4", {"service_tier": "priority"}),
        (
            "anthropic",
            "claude-opus-5",
            {"usage": {"input_tokens": 100, "output_tokens": 10, "speed": "fast"}},
        ),
    ],
)
def test_a_faster_tier_is_priced(api, name, body):
    plain = {"usage": {"input_tokens": 100, "output_tokens": 10}, "model": name}
    usual, fast = (
        Runtime(llm=mocked(api, Says("x", body=plain | more), name=name)[0]).run(asker()).usage.dollars
        for more in ({}, body)
    )
    assert fast > 1.5 * usual


def test_any_provider_that_pydantic_ai_names_is_a_string(monkeypatch):
    async def send(self, request, **options):
        assert str(request.url) == "http://127.0.0.1:9/v1/chat/completions"
        return httpx2.Response(200, json=whole("openai-chat", Says("hello")), request=request)

    monkeypatch.setenv("OLLAMA_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setattr(httpx2.AsyncClient, "send", send)
    assert llm("ollama:qwen3").text("go") == "hello"
    with pytest.raises(InputError, match="no model provider 'antropic'"):
        Model("antropic:claude")
    with pytest.raises(InputError, match="provider first"):
        Model("claude-haiku-4-5")


def test_a_sync_client_sends_its_own_key_headers_and_address():
    requests = []

    def handle(request):
        requests.append(request)
        return httpx2.Response(200, json=whole("openai-chat", Says("ok")))

    client = openai.AzureOpenAI(
        api_key="dummy",
        api_version="v",
        azure_endpoint="http://127.0.0.1:9",
        default_headers={"x-team": "shop"},
        http_client=httpx2.Client(transport=httpx2.MockTransport(handle)),
    )
    assert llm(Model("openai-chat:mine", client=client)).text("go") == "ok"
    assert str(requests[0].url) == "http://127.0.0.1:9/openai/deployments/mine/chat/completions?api-version=v"
    assert (requests[0].headers["api-key"], requests[0].headers["x-team"]) == ("dummy", "shop")


def test_a_clouds_sync_client_is_refused_with_the_one_to_use():
    client = anthropic.AnthropicFoundry(api_key="dummy", base_url="http://127.0.0.1:9")
    with client, pytest.raises(InputError, match="Pass AsyncAnthropicFoundry"):
        Model("anthropic:claude-opus-5", client=client)


@pytest.mark.slow
def test_naming_a_model_imports_no_sdk():
    script = "import sys, blackboard; blackboard.Runtime(llm='anthropic:any'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"pydantic_ai", "anthropic", "openai"}.isdisjoint(loaded.split())


def test_an_older_claudes_thinking_budget_stays_under_the_limit_on_its_reply():
    model, sent = mocked("anthropic", "ok", settings={"reasoning": "max"})
    llm(model).text("go")
    assert sent[0]["thinking"]["budget_tokens"] < sent[0]["max_tokens"]
    with pytest.raises(InputError, match="max_tokens"):
        llm(model).text("go", max_tokens=500)
