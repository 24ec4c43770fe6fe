import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from blackboard import Context, ModelRefused, NotPerformed, Promote, Runtime
from blackboard.integrations.otel import _exporting, tracing
from blackboard.testing import ScriptedModel
from tests.support import A, B, D, Pass, gated, step, tell
from tests.tools.desk import call, desk, runtime


@pytest.mark.parametrize("content", [False, True])
def test_spans_nest_and_hold_content_only_when_asked(content):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    agent = gated(lambda habit, a: Promote(Pass(), "secret"))
    agent.goal(step("speak", D, lambda b, ctx: D(text=ctx.llm.text("secret")), b=B, ctx=Context), value=9)
    tell(rt := Runtime(llm=ScriptedModel("secret"), listeners=[tracing(provider, content=content)]))
    rt.run(agent, A())
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert {span.name: span.parent and names[span.parent.span_id] for span in spans} == {
        "invoke_agent gated": None,
        **dict.fromkeys(
            ("execute_tool rule", "execute_tool shortcut", "execute_tool speak"), "invoke_agent gated"
        ),
        "verdict rule": "execute_tool rule",
        "chat scripted": "execute_tool speak",
    }
    assert "".join(span.to_json() for span in spans).count("secret") == 3 * content


@pytest.mark.parametrize(
    ("named", "agents", "name"), [("", ["desk"], "desk"), ("", [], "blackboard"), ("own", ["desk"], "own")]
)
def test_the_service_is_named_after_the_agent_unless_it_has_a_name(monkeypatch, named, agents, name):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setenv("OTEL_SERVICE_NAME", named)
    provider = _exporting(agents)
    provider.shutdown()
    assert provider.resource.attributes["service.name"] == name


def test_a_loops_calls_are_spans_of_its_step():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    runtime(call("write", path="a"), "done", listeners=[tracing(provider)])[0].run(desk().agent, A())
    names = [span.name for span in exporter.get_finished_spans()]
    assert names[:4] == ["chat scripted", "execute_tool write", "chat scripted", "execute_tool work"]


def test_a_tool_a_step_and_a_run_that_fail_name_the_error():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def refuse(path):
        raise NotPerformed("busy")

    script = call("write", path="a"), ModelRefused("no")
    runtime(*script, listeners=[tracing(provider)])[0].run(desk(on_write=refuse).agent, A())
    assert {span.name: span.attributes.get("error.type") for span in exporter.get_finished_spans()} == {
        "chat scripted": None,
        "execute_tool write": "NotPerformed",
        "execute_tool work": "ModelRefused",
        "invoke_agent desk": "ModelRefused",
    }
