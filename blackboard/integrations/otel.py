"""OpenTelemetry spans for runs, steps, verdicts and model calls, in the GenAI conventions."""

import json
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from ..board import needs_extra
from ..runtime._events import (
    Event,
    Judged,
    ModelInput,
    ModelOutput,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    ToolCalled,
    ToolReturned,
)
from ..runtime._outcomes import Status

with needs_extra("otel"):
    from opentelemetry import trace

__all__ = ["tracing"]

_SENT = ContextVar("blackboard_prompt", default="")


def tracing(
    provider: trace.TracerProvider | None = None, *, content: bool = False
) -> Callable[[Event], None]:
    """Report runs, steps and model calls as OpenTelemetry spans.

    Args:
        provider: Where the spans go. By default it is the global provider.
        content: Also record prompts, replies and reasons. Erasure cannot reach those.

    Returns:
        A listener for `Runtime(listeners=[...])`.
    """
    return _Spans(trace.get_tracer("typed-blackboard", tracer_provider=provider), content)


def _exporting(agents: Sequence[str] = ()) -> Any:
    """For the command line: a provider that sends where the standard OTEL_ variables say.

    Unless those name the service, it is called after the agent, or "blackboard" if there are several.
    """
    with needs_extra("otel"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = Resource.create({"service.name": agents[0] if len(agents) == 1 else "blackboard"})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


class _Spans:
    def __init__(self, tracer: trace.Tracer, content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self._open: dict[str, dict[str | None, trace.Span]] = {}
        """By run: its own span under None, and its steps' by name."""
        self._tools: dict[tuple[str, str, str], int] = {}
        """When each tool call that has no result yet began."""

    def __call__(self, event: Event) -> None:
        spans = self._open.get(event.run_id, {})
        parent = spans.get(getattr(event, "step", None)) or spans.get(None)
        match event:
            case RunStarted():
                self._close(event.run_id)
                outer = [*self._open.get(event.parent or "", {}).values()][-1:]
                attributes = {"gen_ai.agent.name": event.agent, "blackboard.run.id": event.run_id}
                self._open[event.run_id] = {
                    None: self._start("invoke_agent", event.agent, next(iter(outer), None), attributes)
                }
            case StepStarted():
                spans[event.step] = self._start(
                    "execute_tool", event.step, spans.get(None), {"gen_ai.tool.name": event.step}
                )
            case StepEnded() if span := spans.pop(event.step, None):
                span.set_attributes(
                    {"blackboard.step.outcome": event.outcome} | self._words("step.detail", event.detail)
                )
                if event.outcome == "failed":
                    span.set_status(trace.StatusCode.ERROR)
                    span.set_attribute("error.type", event.error_type)
                span.end()
            case Judged():
                attributes = {"blackboard.verdict": event.verdict, "blackboard.memory.id": event.memory or ""}
                attributes |= self._words("verdict.reason", event.reason)
                self._tracer.start_span(f"verdict {event.step}", _within(parent), attributes=attributes).end()
            case ModelInput():
                _SENT.set(event.text if self._content else "")
            case ModelOutput():
                self._model_call(event, parent)
            case ToolCalled():
                self._tools[event.run_id, event.step, event.call_id] = time.time_ns()
            case ToolReturned():
                self._tool_call(event, parent)
            case RunEnded() if parent:
                parent.set_attribute("blackboard.run.status", event.run.status.value)
                if event.run.status is Status.FAILED:
                    parent.set_status(trace.StatusCode.ERROR)
                    error = event.run.error
                    parent.set_attribute("error.type", type(error).__name__ if error else "_OTHER")
                self._close(event.run_id)

    def _model_call(self, event: ModelOutput, parent: trace.Span | None) -> None:
        attributes: dict[str, Any] = {
            "gen_ai.provider.name": event.provider.removesuffix("-chat"),
            "gen_ai.request.model": event.model,
            "gen_ai.usage.input_tokens": event.usage.input_tokens,
            "gen_ai.usage.output_tokens": event.usage.output_tokens,
        }
        if self._content:
            for side, role, text in (("input", "user", _SENT.get()), ("output", "assistant", event.text)):
                attributes[f"gen_ai.{side}.messages"] = json.dumps(
                    [{"role": role, "parts": [{"type": "text", "content": text}]}]
                )
        began = time.time_ns() - int(event.seconds * 1e9)
        self._start(
            "chat", event.model, parent, attributes, kind=trace.SpanKind.CLIENT, start_time=began
        ).end()

    def _tool_call(self, event: ToolReturned, parent: trace.Span | None) -> None:
        attributes = {"gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.call_id}
        began = self._tools.pop((event.run_id, event.step, event.call_id), None)
        span = self._start(
            "execute_tool",
            event.tool,
            parent,
            attributes | self._words("tool.result", event.text),
            start_time=began,
        )
        if event.failed:
            span.set_status(trace.StatusCode.ERROR)
            span.set_attribute("error.type", event.error_type or "tool_error")
        span.end()

    def _start(
        self, operation: str, name: str, parent: trace.Span | None, attributes: dict[str, Any], **more: Any
    ) -> trace.Span:
        attributes = {"gen_ai.operation.name": operation, **attributes}
        return self._tracer.start_span(f"{operation} {name}", _within(parent), attributes=attributes, **more)

    def _words(self, name: str, text: str) -> dict[str, Any]:
        return {f"blackboard.{name}": text} if self._content and text else {}

    def _close(self, run_id: str) -> None:
        for key in [key for key in list(self._tools) if key[0] == run_id]:
            self._tools.pop(key, None)
        for span in reversed(self._open.pop(run_id, {}).values()):
            span.end()


def _within(parent: trace.Span | None) -> Any:
    return trace.set_span_in_context(parent) if parent else None
