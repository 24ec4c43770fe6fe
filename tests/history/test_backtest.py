"""`rt.backtest`."""

from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    All,
    Allow,
    Authority,
    Context,
    Escalate,
    Loop,
    Message,
    Promote,
    Reject,
    Verdict,
)
from blackboard.rules import newer_than
from blackboard.testing import ScriptedModel
from tests.gate.test_agreement import Bill, claim, dispute, payer
from tests.history.test_replay import everything
from tests.history.test_rerun import editor
from tests.support import BOT, MEMBER, OWNER, A, B, Habit, Out, Pass, answer, gated, step, tell

call = ScriptedModel.call


def under(limit, **options):
    return gated(lambda habit, a: Promote(Pass()) if a.n < limit else Reject("too large"), **options)


def moves(found):
    return [(change.before, change.after) for change in found.changed]


def test_a_changed_rule_shows_each_verdict_that_it_would_change_and_only_an_audit_event_is_written(rt):
    memory = tell(rt)
    runs = [rt.run(under(3), A(n=n)) for n in range(5)]
    assert (rt.backtest(under(3)).total, moves(rt.backtest(under(3)))) == (5, [])
    before = everything(rt)
    [change] = rt.backtest(under(2)).changed
    assert (change.run_id, change.before, change.after) == (runs[2].id, "granted", "rejected")
    assert (change.memory, change.inputs["A"]["n"], change.reason_after) == (memory.id, 2, "too large")
    assert sorted(len(now) - len(was) for was, now in zip(before, everything(rt), strict=True))[-2:] == [0, 1]
    assert moves(rt.backtest(under(9))) == [("rejected", "granted")] * 2


def test_a_changed_floor_shows_both_ways(rt):
    tell(rt, by=MEMBER, scope="members")
    tell(rt, by=BOT, scope="bots")
    for scope in ("members", "bots"):
        rt.run(under(1), A(), scope=scope)
    assert moves(rt.backtest(under(1, min_authority=Authority.OWNER))) == [("granted", "ineligible")]
    assert moves(rt.backtest(under(1, min_authority=Authority.AGENT))) == [("ineligible", "granted")]
    assert moves(rt.backtest(under(1, min_authority=Authority.AGENT), scope="members")) == []


@pytest.mark.parametrize("later", [timedelta(0), timedelta(days=30)])
@pytest.mark.parametrize("what", ["revoked", "superseded", "confirmed", "added"])
def test_memory_and_the_clock_are_as_they_were(rt, clock, what, later):
    agent = Agent("a")

    @agent.promotion
    def rule(habit: Habit, ctx: Context) -> Verdict[Pass]:
        return newer_than(habit, timedelta(days=1), ctx) or Promote(Pass())

    agent.goal(step("finish", Out, a=A, granted=Pass))
    memory = tell(rt, by=OWNER if what in ("revoked", "superseded") else BOT, key="k")
    rt.run(agent, A())
    clock.advance(later)
    if what == "revoked":
        rt.revoke(memory.id, by=OWNER)
    elif what == "confirmed":
        rt.memory.confirm(memory.id, by=OWNER)
    else:
        tell(rt, Habit(statement="another"), key="k")
    found = rt.backtest(agent)
    assert (found.total, found.skipped, found.changed) == (what in ("revoked", "superseded"), 0, [])


def test_answers_are_no_part_of_a_verdict_and_another_role_or_value_is_told_apart(rt):
    def build(role="lead", n=0):
        return gated(lambda habit, a: Escalate(Pass(n=n), role, ttl=3600))

    tell(rt)
    answer(rt, build(), rt.run(build(), A()))
    rt.run(build(), A())
    assert (rt.backtest(build()).total, moves(rt.backtest(build())), rt.backtest(build()).altered) == (
        2,
        [],
        [],
    )
    assert moves(rt.backtest(gated())) == [("escalated", "granted")] * 2
    assert rt.backtest(build("cfo")).altered[0].reason_after == "it would ask 1 of cfo, not 1 of lead"
    assert len(rt.backtest(build(n=1)).altered) == 2


def test_sources_and_disputes_count_as_they_did(rt):
    claim(rt, "one")
    rt.run(payer()[0], Bill())
    claim(rt, "two")
    dispute(rt)
    rt.run(payer()[0], Bill())
    assert moves(rt.backtest(payer(2)[0])) == [("granted", "rejected")]
    assert moves(rt.backtest(payer(on_dispute="fraud")[0])) == [("granted", "escalated")]


@pytest.mark.parametrize("how", ["erased", "purged", "pruned"])
def test_what_is_gone_is_counted_as_skipped(rt, how):
    tell(rt, by=MEMBER)
    rt.run(under(1), A(), purge=how == "purged")
    if how == "erased":
        rt.erase(MEMBER.name, by=OWNER)
    if how == "pruned":
        rt.prune(timedelta(0), by=OWNER)
    found = rt.backtest(under(0))
    assert (found.total, found.skipped, found.changed) == (1, 1, [])
    assert how in next(iter(found.skipped_because))
    assert rt.backtest(under(0), scope="elsewhere").total == 0


def test_since_and_progress(rt, clock):
    tell(rt)
    for _ in range(3):
        rt.run(under(1), A())
        clock.advance(days=1)
    heard = []
    assert rt.backtest(under(1), since=timedelta(days=2), progress=lambda *now: heard.append(now)).total == 2
    assert heard == [(1, 2), (2, 2)] and rt.backtest(under(1), since=clock.now).total == 0


def test_guards_see_the_calls_that_had_been_made_in_the_run_and_its_thread(open_rt, world):
    script = [call("edit", path="a"), call("edit", path="b"), "Done", call("edit", path="c"), "Done"]
    rt = open_rt(services=[world], llm=ScriptedModel(*script))
    for _ in range(2):
        rt.run(editor(), A(), by=OWNER, thread="t")
    assert (rt.backtest(editor()).total, moves(rt.backtest(editor()))) == (3, [])
    [change] = rt.backtest(editor(most=2)).changed
    assert (change.step, change.inputs, change.after) == ("edit", {"path": "c"}, "rejected")


def test_sets_their_guards_and_a_guards_floor_are_judged_again(open_rt):
    def build(least=0, floor=Authority.MEMBER, barred=1):
        agent = Agent("a")

        @agent.promotion(min_authority=Authority.MEMBER)
        def adopt(habit: Habit) -> Verdict[Pass]:
            return Promote(Pass(n=habit.n)) if habit.n >= least else Reject()

        @agent.tool(effect=True)
        def touch(n: int) -> str:
            return "touched"

        @agent.guard(touch, min_authority=floor)
        def untouched(n: int, rules: All[Pass]) -> Allow | Reject:
            return Reject() if sum(rule.n == n for rule in rules) >= barred else Allow()

        @agent.goal(tools=[touch])
        def work(a: A, habits: list[Habit]) -> Loop[Message]:
            return Loop("Work")

        return agent

    rt = open_rt(llm=ScriptedModel(call("touch", n=1), call("touch", n=5), "Done"))
    for n in (1, 2):
        tell(rt, Habit(statement=f"never {n}", n=n), by=MEMBER)
    run = rt.run(build(), A())
    assert rt.replay(build(), run.id).same
    assert (rt.backtest(build()).total, moves(rt.backtest(build()))) == (4, [])
    assert moves(rt.backtest(build(least=2))) == [("granted", "rejected")]
    assert moves(rt.backtest(build(barred=2))) == [("rejected", "granted")]
    assert moves(rt.backtest(build(floor=Authority.OWNER))) == [("granted", "escalated")]


def test_a_new_guard_is_tried_on_effects_that_had_none_and_inside_delegates(rt):
    def build(guarded):
        inner, outer = Agent("inner"), Agent("outer")
        pay = inner.goal(step("pay", B, a=A), effect=True)
        if guarded:
            inner.guard(pay)(step("small", Allow | Reject, lambda a: Allow() if a.n < 5 else Reject(), a=A))
        outer.delegate(inner, takes=A, makes=B)
        outer.goal(step("finish", Out, b=B))
        return outer

    runs = [rt.run(build(False), A(n=n)) for n in (1, 9)]
    assert [change.run_id for change in rt.backtest(build(True)).changed] == [runs[1].id]


def test_a_rule_gets_the_models_recorded_reply_or_is_skipped(rt, model):
    def build(question):
        agent = Agent("a")

        @agent.promotion
        def rule(habit: Habit, ctx: Context) -> Verdict[Pass]:
            return Promote(Pass()) if ctx.llm.text(question) == "A draft" else Reject()

        agent.goal(step("finish", Out, a=A, granted=Pass))
        return agent

    tell(rt)
    rt.run(build("Is it safe?"), A())
    same, other = rt.backtest(build("Is it safe?")), rt.backtest(build("Is it wise?"))
    assert (same.skipped, same.changed, other.skipped, other.changed, len(model.prompts)) == (0, [], 1, [], 1)
