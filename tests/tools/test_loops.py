import asyncio
import threading

import pytest

from blackboard import (
    Agent,
    Budget,
    Context,
    DefinitionError,
    Injected,
    Loop,
    Message,
    ModelError,
    NotPerformed,
    Promote,
    Runtime,
    Status,
    Verdict,
    events,
)
from blackboard.models._failures import Rejected
from blackboard.testing import ScriptedModel
from tests.support import OWNER, A, B, Crash, Habit, Out, Pass, Tip, answer, step, tell
from tests.tools.desk import call, desk, results, runtime


def fails_once(error, path="b"):
    errors = [error]

    def on_write(written):
        if written == path and errors:
            raise errors.pop()

    return on_write


@pytest.mark.parametrize("awaited", [False, True])
def test_a_loop_is_one_step_in_which_a_model_reads_writes_and_answers(awaited):
    made, heard = desk(), []
    rt, model = runtime(
        call("read", path="a"),
        [call("write", path="a"), call("write", path="a")],
        "done",
        listeners=[heard.append],
    )
    run = asyncio.run(rt.arun(made.agent, A())) if awaited else rt.run(made.agent, A())
    assert (run.result.text, run.actions, run.usage.calls) == ("done", ["work"], 3)
    assert results(model) == ["text of a", "wrote a", "wrote a"] and len(set(made.keys)) == 2
    assert [e.tool for e in heard if isinstance(e, events.ToolReturned)] == ["read", "write", "write"]
    assert list(model.requests[0].tools[1]["parameters"]["properties"]) == ["path", "size"]
    assert "work called write" in rt.get_run(run.id).explain()


def test_mistakes_go_back_to_the_model():
    made = desk(on_write=fails_once(NotPerformed("disk full")), max_runs=1)
    calls = [
        call("nope"),
        call("write", size="x"),
        call("write", path="a", ctx=1),
        *(call("write", path=p) for p in "bcd"),
    ]
    rt, model = runtime(calls, "done")
    assert rt.run(made.agent, A()).status is Status.DONE and made.written == ["c"]
    for result, said in zip(
        results(model), ["no tool", "path", "ctx", "disk full", "wrote c", "max_runs=1"], strict=True
    ):
        assert said in result


@pytest.mark.parametrize(("made_type", "reply"), [(Out, Out(n=1)), (list[Out], [Out(n=1), Out(n=2)])])
def test_a_loop_makes_what_create_makes(made_type, reply):
    agent = Agent("a")
    agent.goal(step("work", Loop[made_type], lambda: Loop("go")))
    assert runtime("not json", reply)[0].run(agent).result == reply


def test_a_loops_union_is_a_branch():
    agent = Agent("a")
    agent.action(step("work", Loop[A | B], lambda: Loop("go")))
    agent.goal(step("from_a", Out, a=A))
    agent.goal(step("from_b", Out, b=B), cost=2)
    assert runtime(B())[0].run(agent).actions == ["work", "from_b"]


def test_running_out_of_rounds_fails_the_step_and_after_an_effect_no_other_route_opens():
    for tool, status in [("read", Status.DONE), ("write", Status.FAILED)]:
        made = desk(loop={"max_rounds": 2})
        made.agent.goal(step("other", Out, a=A), cost=9)
        run = runtime(*[call(tool, path="a")] * 3)[0].run(made.agent, A())
        assert run.status is status and len(made.reads + made.written) == 2
        assert "Raise max_rounds=" in run.explain()


@pytest.mark.parametrize(("tool", "status"), [("read", Status.DONE), ("write", Status.FAILED)])
def test_retry_starts_a_loop_again_only_if_it_has_not_acted(tool, status):
    made = desk(loop={"retry": 1})
    rt, _ = runtime(call(tool, path="a"), ModelError("broken"), "done")
    assert rt.run(made.agent, A()).status is status and len(made.written) <= 1


def test_a_fallback_continues_the_transcript():
    made, second = desk(), ScriptedModel("done")
    run = Runtime(llm=[ScriptedModel(call("write", path="a"), ConnectionError()), second]).run(
        made.agent, A()
    )
    assert (run.status, made.written, results(second)) == (Status.DONE, ["a"], ["wrote a"])


def test_after_a_crash_nothing_finished_is_done_again(database):
    made = desk()
    rt, _ = runtime([call("read", path="a"), call("write", path="a")], Crash(), db=database)
    with pytest.raises(Crash):
        rt.run(made.agent, A())
    rt, model = runtime("done", db=database)
    run = rt.resume(made.agent, rt.runs()[0].id)
    assert (run.result.text, made.reads, made.written) == ("done", ["a"], ["a"])
    assert results(model) == ["text of a", "wrote a"]


@pytest.mark.parametrize(
    ("said", "written", "read"),
    [
        ({"happened": True, "result": "by hand"}, ["a", "c"], "by hand"),
        ({"happened": True}, ["a", "c"], "result was lost"),
        ({"happened": False}, ["a", "b", "c"], "wrote b"),
        ({"happened": False, "retry": False}, ["a", "c"], "did not happen"),
    ],
)
@pytest.mark.parametrize("error", [Crash(), OSError("timed out")], ids=repr)
def test_an_unknown_outcome_waits_for_a_person(said, written, read, error):
    made = desk(on_write=fails_once(error))
    rt, model = runtime([call("write", path=path) for path in "abc"], "done")
    try:
        run = rt.run(made.agent, A())
    except Crash:
        run = rt.resume(made.agent, rt.runs()[0].id)
    [request] = rt.pending()
    assert (run.status, request.kind, request.step) == (Status.WAITING, "outcome", "write")
    assert rt.resume(made.agent, run.id).status is Status.WAITING and made.written == ["a"]
    rt.resolve(request.id, by=OWNER, **said)
    assert rt.resume(made.agent, run.id).status is Status.DONE
    assert made.written == written and read in results(model)[1] and len(set(made.keys)) == 3


def test_an_idempotent_tool_is_called_again_with_its_key():
    made = desk(on_write=fails_once(Crash()), idempotent=True)
    rt, _ = runtime(call("write", path="b"), "done")
    with pytest.raises(Crash):
        rt.run(made.agent, A())
    assert rt.resume(made.agent, rt.runs()[0].id).status is Status.DONE
    assert made.written == ["b"] and made.keys[0] == made.keys[1]


def test_each_confirmed_call_is_asked_about_with_its_exact_arguments():
    made = desk(confirm="lead", advised=True)
    rt, model = runtime([call("write", path="a"), call("write", path="a")], "done")
    run = rt.run(made.agent, A())
    assert rt.pending()[0].value == {"path": "a", "size": 1}
    run = answer(rt, made.agent, run)
    assert (run.status, made.written) == (Status.WAITING, ["a"])
    run = answer(rt, made.agent, run, approve=False, reason="once is enough")
    assert (run.status, made.written) == (Status.DONE, ["a"]) and "once is enough" in results(model)[1]


def test_the_reads_of_a_round_overlap_and_get_their_services():
    agent = Agent("a")

    @agent.tool
    def meet(gate: Injected[threading.Barrier]) -> int:
        return gate.wait(10)

    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[meet])
    rt, model = runtime([call("meet")] * 2, "done", services=[threading.Barrier(2)])
    rt.run(agent)
    assert sorted(results(model)) == ["0", "1"]


def test_a_tools_memory_is_committed_with_its_call():
    agent = Agent("a")

    @agent.tool
    def note(text: str, ctx: Context) -> None:
        ctx.remember(Tip(statement=text))

    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[note])
    rt, _ = runtime(call("note", text="tabs"), ModelError("broken"))
    assert rt.run(agent).status is Status.FAILED
    assert [record.text for record in rt.memory.browse(type=Tip)] == ["tabs"]


def licensed(on_use=lambda: None):
    agent, used = Agent("a"), []
    agent.promotion(step("rule", Verdict[Pass], lambda habit: Promote(Pass(n=habit.n)), habit=Habit))

    @agent.tool(effect=True)
    def use(granted: Pass) -> None:
        used.append(granted.n)
        on_use()

    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[use])
    return agent, used


def test_a_tool_that_needs_a_grant_is_offered_only_with_one():
    agent, used = licensed()
    rt, model = runtime(call("use"), "done", call("use", granted={"n": 9}), call("use"), "done")
    assert rt.run(agent).status is Status.DONE and (used, model.requests[0].tools) == ([], ())
    memory = tell(rt, Habit(statement="yes", n=3))
    run = rt.run(agent)
    assert used == [3] and [m.id for g in rt.why(run.id).grants for m in g.memories] == [memory.id]


def test_a_grant_that_ends_in_mid_loop_allows_no_more_calls():
    agent, used = licensed(lambda: rt.revoke(memory.id, by=OWNER, reason="no"))
    rt, _ = runtime([call("use"), call("use")], "done")
    memory = tell(rt)
    assert rt.run(agent).status is Status.STOPPED and used == [0]


def test_a_transcript_that_is_too_long_loses_its_oldest_results_and_says_so():
    agent = Agent("a")
    read = agent.tool(step("read", str, lambda path: path * 5000, path=str))
    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[read])
    too_long = Rejected("prompt is too long", {"size"})
    rt, model = runtime(call("read", path="a"), call("read", path="b"), too_long, "done")
    run = rt.run(agent)
    assert "aaaa" not in results(model)[0] and "bbbb" in results(model)[1]
    assert run.status is Status.DONE and "to fit the model" in run.explain()


def test_a_budget_stops_a_loop():
    made = desk()
    run = runtime(*[call("read", path="a")] * 20)[0].run(made.agent, A(), budget=Budget(tokens=40))
    assert run.status is Status.STOPPED and len(made.reads) < 20


def test_a_critic_sends_a_loop_round_again():
    agent = Agent("a")

    def critic(draft: Out) -> B | None:
        return None if draft.n else B()

    agent.goal(step("work", Loop[Out], lambda b: Loop("go"), b=B | None), refine=critic)
    assert runtime(Out(), Out(n=1))[0].run(agent).result.n == 1


def test_the_journal_grows_in_step_with_the_rounds(tmp_path):
    def size(rounds):
        with runtime(
            *[call("write", path="x" * 2000)] * rounds, "done", db=(db := tmp_path / f"{rounds}.db")
        )[0] as rt:
            assert rt.run(desk(loop={"max_rounds": 100}).agent, A()).status is Status.DONE
        return db.stat().st_size

    small, middle, large = size(20), size(40), size(80)
    assert large - middle < 2.3 * (middle - small)


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda a: a.goal(step("work", Out), tools=[a.tool(step("t", str))]), r"Declare `-> Loop\[Out\]`"),
        (lambda a: a.goal(step("work", Loop[Out]), tools=[step("t", str)]), "Declare it with `@agent.tool`"),
        (lambda a: a.goal(step("work", Loop[Pass])), "Pass"),
        (lambda a: a.tool(step("t", str, many=list[Pass])), "Pass"),
        (lambda a: a.tool(step("t", str, lock=threading.Event)), "Injected"),
        (lambda a: a.tool(step("t", str, tips=list[Tip]), effect=True), "after its call was allowed"),
    ],
)
def test_a_mistake_in_a_declaration_names_its_remedy(declare, said):
    declare(agent := Agent("a"))
    with pytest.raises(DefinitionError, match=said):
        agent.check()
