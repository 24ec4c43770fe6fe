"""Loops and guards under changed code, inside delegates, and after erasure."""

from uuid import uuid4

import pytest
from pydantic import BaseModel, Field, field_validator

from blackboard import (
    Agent,
    All,
    Allow,
    Context,
    DefinitionError,
    Loop,
    Message,
    MigrationError,
    ModelError,
    Promote,
    Reject,
    Runtime,
    Status,
    Verdict,
)
from tests.support import MEMBER, OWNER, STRANGER, A, B, Crash, Out, Tip, answer, raises, step, tell
from tests.tools.desk import Ban, Banned, call, desk, results, runtime
from tests.tools.test_guards import ban, banning, guarded
from tests.tools.test_loops import fails_once


def with_tool(tool, **options):
    agent = Agent("a")
    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[agent.tool(tool, **options)])
    return agent


@pytest.mark.parametrize("depth", [1, 2])
def test_a_delegate_whose_loop_fails_after_an_effect_opens_no_other_route(depth):
    inner = (made := desk()).agent
    for n in range(depth):
        (outer := Agent(f"outer{n}")).delegate(inner, takes=A, makes=Message)
        inner = outer
    inner.action(step("other", Message, lambda: Message.assistant("paid again")), cost=9)
    run = runtime(call("write", path="a"), ModelError("down"))[0].run(inner, A(), goal=Message)
    assert (run.status, made.written) == (Status.FAILED, ["a"])


def test_a_no_counts_even_if_the_gate_is_then_removed():
    rt, _ = runtime(call("write", path="a"), "done")
    run, changed = rt.run(desk(confirm="lead").agent, A()), desk()
    assert answer(rt, changed.agent, run, approve=False).status is Status.DONE and changed.written == []


@pytest.mark.parametrize(("inputs", "said"), [([B(n=1)], "frozen"), ([], "not started with")])
def test_a_guard_that_is_added_during_a_wait_gets_its_values_or_refuses(inputs, said):
    rt, model = runtime(call("write", path="a"), "done")
    run, changed = rt.run(desk(confirm="lead").agent, A(), *inputs), desk(confirm="lead")
    changed.agent.guard(changed.write)(
        step("thawed", Allow, lambda b: Reject("frozen") if b else Allow(), b=B)
    )
    answer(rt, changed.agent, run)
    assert changed.written == [] and said in results(model)[0]


def test_a_transcript_that_holds_advice_cannot_go_on_as_unadvised():
    rt, _ = runtime(call("write", path="a"))
    tell(rt, Tip(statement="write a"), by=STRANGER)
    run = rt.run(guarded(Allow(), advised=True).agent, A())
    with pytest.raises(MigrationError, match="has read advice"):
        rt.resume(desk().agent, run.id)


def test_an_effect_that_may_have_happened_counts_in_its_thread_even_if_its_retry_is_refused():
    made, verdicts, counted = desk(on_write=fails_once(Crash()), idempotent=True), [Reject(), Allow()], []
    made.agent.guard(made.write)(
        step("once", Allow, lambda ctx: counted.append(ctx.calls) or verdicts.pop(), ctx=Context)
    )
    rt, _ = runtime(call("write", path="b"), call("write", path="c"), "done")
    with pytest.raises(Crash):
        rt.run(made.agent, A(), by=MEMBER, thread="t")
    assert rt.resume(made.agent, rt.runs()[0].id).status is Status.WAITING
    rt.run(made.agent, A(), by=MEMBER, thread="t")
    assert [one.state for one in counted[-1]] == ["unknown"]


def test_a_thread_hears_that_an_action_did_not_happen():
    agent, rt = Agent("a"), Runtime()
    agent.goal(step("pay", Out, raises(OSError()), message=Message), effect=True)
    run = rt.run(agent, Message.user("Pay"), by=MEMBER, thread="t")
    rt.resolve(rt.pending()[0].id, by=OWNER, happened=False, retry=False)
    rt.resume(agent, run.id)
    assert any("did not happen" in message.text for message in rt.memory.messages("t"))


@pytest.mark.parametrize("source", ["a rule", "a result"])
def test_words_that_reached_a_loop_are_erased_with_their_author(tmp_path, source):
    made = banning(on_write=fails_once(OSError()))

    @made.agent.goal(value=9)
    def repeat(reply: Message, ctx: Context) -> Out:
        ctx.remember(Tip(statement=reply.text))
        return Out(text=reply.text)

    path = "a" if source == "a rule" else "b"
    with runtime(call("write", path=path), "secret", db=tmp_path / "a.db")[0] as rt:
        ban(rt, "a", by=MEMBER if source == "a rule" else OWNER)
        run = rt.run(made.agent, A(), goal="repeat")
        for request in rt.pending():
            rt.resolve(request.id, by=MEMBER, happened=True, result="secret")
        assert rt.resume(made.agent, run.id).status is Status.DONE
        rt.erase("member", by=OWNER)
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_advice_cannot_use_up_another_loops_tool():
    agent = Agent("a")
    look = agent.tool(step("look", str), max_runs=1)
    agent.action(step("first", Loop[A], tips=list[Tip]), tools=[look])
    agent.goal(step("second", Loop[B | Out]), tools=[look])
    with pytest.raises(DefinitionError, match="could use up"):
        agent.check()


class Payment(BaseModel):
    kind: str = "card"
    reference: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("kind")
    @classmethod
    def known(cls, kind):
        return {"card": kind}[kind]


def test_a_validator_that_raises_and_a_result_that_is_no_json_go_to_the_model():
    (circle := []).append(circle)
    agent = with_tool(step("pay", list, lambda payment: circle, payment=Payment), effect=True)
    rt, model = runtime([call("pay", payment={"kind": "x"}), call("pay", payment={})], "done")
    assert rt.run(agent).status is Status.DONE
    assert "KeyError" in results(model)[0] and "It ran" in results(model)[1]


@pytest.mark.parametrize(
    ("options", "said"), [({}, "raised KeyError"), ({"tools": 5}, "Pass a list of functions")]
)
def test_an_error_in_a_loops_own_class_or_options_fails_the_step(options, said):
    agent = Agent("a")
    agent.goal(step("work", Loop[Payment], lambda: Loop("go", **options)))
    run = runtime({"kind": "x"})[0].run(agent)
    assert run.status is Status.FAILED and said in run.explain()


def test_a_default_that_varies_stays_what_the_person_saw():
    got = []
    agent = with_tool(
        step("pay", str, lambda payments: got.extend(payments), payments=list[Payment]),
        effect=True,
        confirm="lead",
    )
    rt, _ = runtime(call("pay", payments=[{}]), "done")
    run = rt.run(agent)
    [shown] = rt.pending()[0].value["payments"]
    assert answer(rt, agent, run).status is Status.DONE and got[0].reference == shown["reference"]


def test_a_yes_covers_a_tools_set_as_it_was_shown():
    got = []
    agent = with_tool(
        step("tidy", str, lambda rules: got.append(len(rules)), rules=All[Banned]),
        effect=True,
        confirm="lead",
    )
    agent.promotion(step("adopt", Verdict[Banned], lambda ban: Promote(Banned(path=ban.path)), ban=Ban))
    rt, _ = runtime(call("tidy"), "done")
    ban(rt, "a", by=OWNER)
    run = rt.run(agent)
    assert rt.pending()[0].value == {"rules": [{"path": "a"}]}
    ban(rt, "b", by=OWNER)
    assert answer(rt, agent, run).status is Status.WAITING and got == []
    assert answer(rt, agent, run).status is Status.DONE and got == [2]


def test_a_tool_that_the_step_supplies_can_remember():
    agent = Agent("a")

    @agent.goal
    def work(ctx: Context) -> Loop[Message]:
        def note(text: str) -> None:
            ctx.remember(Tip(statement=text))

        ctx.remember(Tip(statement="first"))
        return Loop("go", tools=[note])

    rt, _ = runtime(call("note", text="second"), "done")
    rt.run(agent)
    assert sorted(record.text for record in rt.memory.browse(type=Tip)) == ["first", "second"]
