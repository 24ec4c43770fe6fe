"""Mock servers for the real SDKs. Each plays a script of replies, whole or as a stream, in its API's own format."""

import json
from dataclasses import dataclass, field

import anthropic
import httpx2
import openai

from blackboard import Agent, Context, Model
from blackboard.models import ModelCaller, Models
from tests.support import Out, step

APIS = ["anthropic", "openai", "openai-chat"]
PATHS = [*APIS, "pydantic-ai"]
NAMES = {"anthropic": "claude-haiku-4-5", **dict.fromkeys(PATHS[1:], "gpt-5.4-mini")}
PNG, PDF = b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"%PDF-1.4\n\xe2\xe3 a bill"


@dataclass
class Says:
    """A reply. `body` changes the finished JSON, and `then` is an event that breaks its stream off."""

    text: str = ""
    stop: str = "end"
    tool: tuple | None = None
    usage: bool = True
    body: dict = field(default_factory=dict)
    then: dict | None = None


def whole(api, says):
    made = {"anthropic": _message, "openai": _response}.get(api, _completion)(says)
    if not says.usage:
        made["usage"] = {"input_tokens": 0, "output_tokens": 0} if api == "anthropic" else None
    return made | says.body


def _message(says):
    content = [{"type": "text", "text": says.text}] if says.text or not says.tool else []
    if says.tool:
        content.insert(0, {"type": "thinking", "thinking": "hm", "signature": "OPAQUE"})
        content.append({"type": "tool_use", "id": "c1", "name": says.tool[0], "input": says.tool[1]})
    reason = {"end": "end_turn", "cut": "max_tokens", "refused": "refusal"}.get(says.stop, says.stop)
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": NAMES["anthropic"]}
    return head | {"content": content, "stop_reason": reason, "usage": usage}


def said(text, **more):
    return {
        "id": f"msg_{len(text)}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
        **more,
    }


def _response(says):
    output = [said(says.text)]
    if says.stop == "refused":
        output[0]["content"] = [{"type": "refusal", "refusal": "no"}]
    if says.tool:
        output = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "OPAQUE"},
            {
                "id": "fc_1",
                "type": "function_call",
                "call_id": "c1",
                "name": says.tool[0],
                "arguments": json.dumps(says.tool[1]),
            },
        ]
    status = "incomplete" if says.stop == "cut" else "completed"
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": NAMES["openai"]}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    cut = {"incomplete_details": {"reason": "max_output_tokens"}} if says.stop == "cut" else {}
    return head | cut | {"status": status, "output": output, "usage": usage}


def _completion(says):
    message = {"role": "assistant", "content": says.text, "refusal": "no" if says.stop == "refused" else None}
    if says.tool:
        function = {"name": says.tool[0], "arguments": json.dumps(says.tool[1])}
        message |= {
            "tool_calls": [{"id": "c1", "type": "function", "function": function}],
            "reasoning_content": "OPAQUE",
        }
    finish = {"end": "tool_calls" if says.tool else "stop", "cut": "length", "refused": "stop"}.get(
        says.stop, says.stop
    )
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-5.4-mini",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _message_events(body):
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for n, block in enumerate(body["content"]):
        pieces = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        empty = dict.fromkeys(pieces, "") | ({"input": {}} if "input" in block else {})
        yield {"type": "content_block_start", "index": n, "content_block": block | empty}
        for key, text in (
            pieces | ({"partial_json": json.dumps(block["input"])} if "input" in block else {})
        ).items():
            for part in [text] if key == "signature" else halves(text):
                delta = {"type": f"{'input_json' if key == 'partial_json' else key}_delta", key: part}
                yield {"type": "content_block_delta", "index": n, "delta": delta}
        yield {"type": "content_block_stop", "index": n}
    delta = {"stop_reason": body["stop_reason"], "stop_details": body.get("stop_details")}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}


def _response_events(body):
    yield {
        "type": "response.created",
        "response": body | {"status": "in_progress", "output": [], "usage": None},
    }
    for n, item in enumerate(body["output"]):
        place = {"item_id": item.get("id"), "output_index": n, "content_index": 0}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield {"type": "response.output_item.added", "item": item | empty, "output_index": n}
        for half in halves(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", "delta": half, **place}
        for part in item.get("content", ()):
            if part["type"] == "refusal":
                yield {"type": "response.refusal.done", "refusal": part["refusal"], **place}
            for half in halves(part.get("text", "")):
                yield {"type": "response.output_text.delta", "delta": half, "logprobs": [], **place}
        yield {"type": "response.output_item.done", "item": item, "output_index": n}
    yield {"type": f"response.{body['status']}", "response": body}


def _completion_events(body):
    [choice], head = body["choices"], body | {"object": "chat.completion.chunk", "usage": None}
    message = choice["message"]
    deltas = [{"role": "assistant", "refusal": message.get("refusal")}]
    for key in ("reasoning_content", "content"):
        text = message.get(key) or ""
        deltas += [{key: part} for part in (halves(text) if isinstance(text, str) else [text])]
    for n, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": n, "function": call["function"] | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": n, "function": {"arguments": p}}]}
            for p in halves(call["function"]["arguments"])
        ]
    yield from (head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield head | {
        "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}],
        "usage": body.get("usage"),
    }


def respond(api, says, streamed):
    if isinstance(says, httpx2.Response):
        return says
    says = Says(says) if isinstance(says, str) else says
    if not streamed:
        return httpx2.Response(200, json=whole(api, says))
    events = list(
        {"anthropic": _message_events, "openai": _response_events}.get(api, _completion_events)(
            whole(api, says)
        )
    )
    if says.then is not None:
        events[-1:] = [says.then] if says.then else []
    text = "".join(
        (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
    )
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def model_at(api, url, *, name=None, awaited=False, handle=None, **options):
    # No connection is kept, so that the client needs no closing.
    awaited, client_options = awaited or api == "pydantic-ai", {"default_headers": {"connection": "close"}}
    if handle:
        client_options["http_client"] = (httpx2.AsyncClient if awaited else httpx2.Client)(
            transport=httpx2.MockTransport(handle)
        )
    if api == "anthropic":
        client = (anthropic.AsyncAnthropic if awaited else anthropic.Anthropic)(
            api_key="dummy", base_url=url, **client_options
        )
    else:
        client = (openai.AsyncOpenAI if awaited else openai.OpenAI)(
            api_key="dummy", base_url=f"{url}/v1", **client_options
        )
    if api != "pydantic-ai":
        return Model(f"{api}:{name or NAMES[api]}", client=client, **options)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Model(
        OpenAIChatModel(name or NAMES[api], provider=OpenAIProvider(openai_client=client)), **options
    )


def mocked(api, *script, url="http://127.0.0.1:9", **options):
    """A model whose server gives these replies and then repeats the last, and the list of the requests that it gets."""
    sent = []

    def handle(request):
        sent.append(json.loads(request.content))
        says = script[min(len(sent), len(script)) - 1]
        return respond(api, says(request) if callable(says) else says, sent[-1].get("stream"))

    return model_at(api, url, handle=handle, **options), sent


def error(status, message="", code=None, **headers):
    return httpx2.Response(
        status, json={"error": {"message": message, "type": code, "code": code}}, headers=headers
    )


def llm(model):
    return ModelCaller(Models(model))


def asker(body=lambda ctx: Out(text=ctx.llm.text("hi")), **options):
    agent = Agent("a")
    agent.goal(step("ask", Out, body, ctx=Context), **options)
    return agent
