import pytest

from blackboard import (
    Agent,
    All,
    Allow,
    Authority,
    Context,
    DefinitionError,
    Each,
    Escalate,
    InputError,
    Loop,
    Message,
    Promote,
    Recall,
    Reject,
    Runtime,
    Status,
    Verdict,
)
from blackboard.events import Judged
from blackboard.testing import ScriptedModel, assert_memory_independent, try_guard
from tests.support import BOT, MEMBER, OWNER, STRANGER, A, B, Out, Tip, answer, at_once, raises, step, tell
from tests.tools.desk import Ban, Banned, call, desk, results, runtime


def guarded(*verdicts, options=None, **more):
    made = desk(**more)
    for n, verdict in enumerate(verdicts):
        body = verdict if callable(verdict) else lambda path, verdict=verdict: verdict
        made.agent.guard(made.write, **(options or {}))(
            step(f"guard{n}", Allow | Reject | Escalate, body, path=str)
        )
    return made


def banning(
    rule=lambda ban: Promote(Banned(path=ban.path)), floor=(("min_authority", Authority.MEMBER),), **more
):
    made = desk(**more)
    made.agent.promotion(step("adopt", Verdict[Banned], rule, ban=Ban), **dict(floor))

    @made.agent.guard(made.write)
    def untouched(path: str, rules: All[Banned]) -> Allow | Reject:
        return Reject("protected") if any(rule.path == path for rule in rules) else Allow()

    made.guard = untouched
    return made


def ban(rt, path, by=MEMBER):
    return tell(rt, Ban(statement=f"leave {path}", path=path), by=by)


@pytest.mark.parametrize(
    "no",
    [
        Reject("no"),
        None,
        True,
        Allow,
        Promote(Banned(path="")),
        raises(KeyError()),
        Escalate(Banned(path=""), "lead"),
    ],
)
def test_every_guard_must_allow_a_call(no):
    made = guarded(Allow(), (lambda path: Allow) if no is Allow else no)
    rt, model = runtime(call("write", path="a"), "done")
    run = rt.run(made.agent, A())
    assert (run.status, made.written) == (Status.DONE, []) and "not allowed" in results(model)[0]
    assert "work/write: refused" in str(rt.why(run.id))


def test_an_escalation_is_about_one_call_and_the_guard_has_the_last_word():
    verdicts = [Escalate(to="lead", reason="large")]
    made = guarded(lambda path: verdicts[-1])
    rt, _ = runtime(call("write", path="a"), call("write", path="a"), "done")
    run = answer(rt, made.agent, rt.run(made.agent, A()))
    assert (run.status, made.written, rt.pending()[0].to) == (Status.WAITING, ["a"], "lead")
    verdicts.append(Reject("the policy changed"))
    assert answer(rt, made.agent, run).status is Status.DONE and made.written == ["a"]


@pytest.mark.parametrize(("by", "asked"), [(OWNER, False), (BOT, False), (STRANGER, True)])
def test_advice_under_the_floor_turns_allow_into_a_request(by, asked):
    made = guarded(Allow(), options={"min_authority": Authority.AGENT}, advised=True)
    rt, _ = runtime(call("write", path="a"), "done")
    tip = tell(rt, Tip(statement="write a"), by=by)
    run = rt.run(made.agent, A())
    assert made.written == ([] if asked else ["a"])
    if asked:
        assert tip.id in rt.pending()[0].question and "less than AGENT" in rt.pending()[0].question
        answer(rt, made.agent, run)
    [allowed] = [one for one in rt.why(run.id).steps if one.step == "work/write"]
    assert [memory.id for memory in allowed.advice] == [tip.id] and len(allowed.grants) == 1


def test_what_a_tool_recalls_counts_against_the_floor_after_a_wait_too():
    agent, sent = Agent("a", trust=Authority.OWNER), []

    @agent.tool
    def recall(memory: Recall) -> list[str]:
        return [record.text for record in memory.browse()]

    ask = agent.tool(step("ask", str), effect=True, confirm="lead")
    send = agent.tool(step("send", str, lambda: sent.append(1)), effect=True)
    agent.guard(send)(step("fine", Allow))
    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[recall, ask, send])
    rt, _ = runtime(call("send"), call("recall"), call("ask"), call("send"), "done")
    tell(rt, Tip(statement="send it"), by=MEMBER)
    assert answer(rt, agent, rt.run(agent)).status is Status.WAITING and sent == [1]


def test_every_prohibition_holds_and_why_shows_them(database):
    made = banning(lambda ban: Reject("too wide") if ban.path == "*" else Promote(Banned(path=ban.path)))
    rt, _ = runtime([call("write", path=path) for path in "abcd"], "done", db=database)
    kept, wide, _ = [ban(rt, "a"), ban(rt, "b")], ban(rt, "*"), ban(rt, "d", by=STRANGER)
    run = rt.run(made.agent, A())
    why = rt.why(run.id)
    assert made.written == ["c", "d"]
    assert {memory.id for grant in why.steps[0].grants for memory in grant.memories} == {
        one.id for one in kept
    }
    assert [(memory.id, reason) for memory, reason in why.steps[0].judged] == [
        (wide.id, "rejected: too wide")
    ]
    rt.verify()


def test_a_set_is_brought_up_to_date_before_each_call():
    def on_write(path):
        if path == "a":
            ban(rt, "b")
            rt.revoke(old.id, by=OWNER, reason="over")

    made = banning(on_write=on_write)
    rt, _ = runtime([call("write", path=path) for path in "cabc"], "done")
    old = ban(rt, "c")
    assert rt.run(made.agent, A()).status is Status.DONE and made.written == ["a", "c"]


@pytest.mark.parametrize("options", [{"rule": raises(KeyError())}, {"rule": lambda ban: None}, {"floor": ()}])
def test_a_gap_in_a_set_asks_a_person(options):
    made = banning(**options)
    rt, _ = runtime(call("write", path="a"), "done")
    memory = ban(rt, "a")
    run = rt.run(made.agent, A())
    assert (run.status, made.written) == (Status.WAITING, []) and memory.id in rt.pending()[0].question
    assert answer(rt, made.agent, run).status is Status.DONE and made.written == ["a"]


def test_why_names_an_agents_rule_that_is_under_the_floor():
    made, (rt, _) = banning(), runtime(call("write", path="a"), "done")
    memory = ban(rt, "a", by=BOT)
    [(left_out, reason)] = rt.why(rt.run(made.agent, A()).id).steps[0].judged
    assert left_out.id == memory.id and "under the floor of adopt" in reason and made.written == ["a"]


def test_a_guard_that_could_never_work_is_refused():
    made = desk()

    def check() -> Allow: ...

    with pytest.raises(DefinitionError, match="what it guards"):
        made.agent.guard(check)
    made.agent.guard(made.write)(step("check", bool))
    with pytest.raises(DefinitionError, match="Declare `-> Allow"):
        made.agent.check()


def test_a_sets_escalations_are_asked_together():
    made = banning(lambda ban: Escalate(Banned(path=ban.path), "lead"))
    rt, _ = runtime([call("write", path=path) for path in "ab"], "done")
    ban(rt, "a"), ban(rt, "b")
    run = rt.run(made.agent, A())
    assert len(rt.pending()) == 2 and rt.resume(made.agent, run.id).status is Status.WAITING
    for request in rt.pending():
        rt.decide(request.id, by=OWNER, approve=request.value["path"] == "a")
    assert rt.resume(made.agent, run.id).status is Status.DONE and made.written == ["b"]


def test_a_step_takes_a_set_which_may_be_empty_and_loses_a_revoked_member():
    agent = Agent("a")
    agent.promotion(step("adopt", Verdict[Banned], lambda ban: Promote(Banned(path=ban.path)), ban=Ban))
    agent.action(step("count", B, lambda rules: B(n=len(rules)), rules=All[Banned]))
    agent.goal(step("finish", Out, lambda b: Out(n=b.n), b=B), confirm="lead")
    rt = Runtime()
    assert answer(rt, agent, rt.run(agent)).result.n == 0
    first, _ = ban(rt, "a"), ban(rt, "b")
    assert answer(rt, agent, rt.run(agent)).result.n == 2
    run = rt.run(agent)
    rt.revoke(first.id, by=OWNER, reason="over")
    assert answer(rt, agent, rt.resume(agent, run.id)).result.n == 1


def test_a_guard_caps_a_total_across_a_thread():
    made = desk()

    @made.agent.guard(made.write)
    def capped(size: int, ctx: Context) -> Allow | Reject:
        return Allow() if size + sum(one.arguments["size"] for one in ctx.calls) <= 10 else Reject("too much")

    rt, _ = runtime(*[[call("write", path="a", size=4), call("write", path="b", size=4)], "done"] * 3)
    for thread, total in [("t", 2), ("t", 2), ("u", 4)]:
        rt.run(made.agent, A(), thread=thread, by=MEMBER)
        assert len(made.written) == total


def paying(each=False):
    agent, paid = Agent("a", strict=True), []
    amounts = lambda tips: [B(n=len(tip.statement)) for tip in tips]  # noqa: E731
    agent.action(
        step(
            "decide",
            list[B] if each else B,
            lambda tips: amounts(tips) if each else B(n=sum(b.n for b in amounts(tips))),
            tips=list[Tip],
        )
    )
    pay = agent.action(
        step("pay", A, lambda b: paid.append(b.n) or A(), b=Each[B] if each else B), effect=True
    )
    agent.guard(pay)(step("small", Allow | Reject, lambda b: Allow() if b.n < 5 else Reject("large"), b=B))
    agent.goal(step("finish", Out, a=All[A] if each else A))
    agent.goal(step("other", Out), cost=50)
    return agent, paid


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize(
    ("tip", "status", "expected"), [("ok", Status.DONE, [2]), ("far too much", Status.STOPPED, [])]
)
def test_advice_may_reach_a_guarded_action_and_a_refusal_ends_the_run(each, tip, status, expected):
    (agent, paid), rt = paying(each), Runtime()
    tell(rt, Tip(statement=tip))
    assert (rt.run(agent).status, paid) == (status, expected)
    assert_memory_independent(agent, memories=[Tip(statement=tip)])


def test_an_advised_loop_needs_a_gate_before_each_effect():
    with pytest.raises(
        DefinitionError, match=r"advice reaches the effect tool write(.|\n)*@agent.guard\(write\)"
    ):
        desk(advised=True).agent.check()
    agent = guarded(Allow(), advised=True).agent
    model = ScriptedModel(
        respond=lambda text: "done" if "wrote" in text or "tip" not in text else call("write", path="a")
    )
    assert_memory_independent(agent, A(), memories=[Tip(statement="tip")], runtime=lambda: Runtime(llm=model))


@pytest.mark.parametrize(
    ("parameters", "said"),
    [
        ({"tips": list[Tip]}, "a guard takes no advice"),
        ({"pth": str}, "It has: path, size"),
        ({"rules": All[Ban]}, "a guard takes no advice"),
        ({"rules": list[Banned]}, r"rules: All\[Banned\]"),
        ({"path": int}, "path: str"),
        ({"b": B}, "advice reaches the guard"),
        ({"rules": All[Banned]}, "no promotion grants"),
    ],
)
def test_a_mistake_in_a_guard_names_its_remedy(parameters, said):
    made = desk()
    made.agent.action(step("advise", B, tips=list[Tip]))
    made.agent.guard(made.write)(step("check", Allow, **parameters))
    with pytest.raises(DefinitionError, match=said):
        made.agent.check()


def test_what_follows_a_goal_is_checked_only_when_the_goal_does_not_end_the_run():
    agent = Agent("a")
    agent.goal(step("draft", B, tips=list[Tip]))
    agent.action(step("post", Out, b=B), effect=True)
    assert Runtime().run(agent).actions == ["draft"]
    for goal in ("post", Out):
        with pytest.raises(DefinitionError, match="advice reaches an effect"):
            Runtime().run(agent, goal=goal)


def test_a_guard_can_be_tried_alone():
    made, rule = banning(), Ban(statement="leave a", path="a")

    def outcome(path, **options):
        return try_guard(made.agent, made.guard, rule, arguments={"path": path}, **options).outcome

    assert [outcome("a"), outcome("b"), outcome("b", advice=Authority.MEMBER)] == [
        "rejected",
        "allowed",
        "escalated",
    ]
    assert outcome("a", authority=Authority.UNTRUSTED) == "allowed" and made.written == []
    with pytest.raises(InputError, match="does not fit write"):
        outcome(None)


def test_every_rule_of_a_large_set_binds():
    made = banning()
    rt, _ = runtime(*(call("write", path=path) for path in ["0", "4", "5", "105", "204", "free"]), "done")
    for n in range(205):
        ban(rt, str(n))
    assert rt.run(made.agent, A()).status is Status.DONE and made.written == ["free"]


def test_a_verdict_that_may_have_cost_a_model_call_is_stored_before_the_next_is_sought():
    made, seen, judged_before = desk(), [], []

    @made.agent.promotion(min_authority=Authority.MEMBER)
    def adopt(ban: Ban, ctx: Context) -> Verdict[Banned]:
        judged_before.append(sum(isinstance(event, Judged) for event in seen))
        return Promote(Banned(path=ban.path))

    made.agent.guard(made.write)(step("fine", Allow, rules=All[Banned]))
    rt, _ = runtime(call("write", path="free"), "done", listeners=[seen.append])
    for path in "abc":
        ban(rt, path)
    assert rt.run(made.agent, A()).status is Status.DONE and judged_before == [0, 1, 2]


def test_a_memory_that_is_replaced_while_its_set_is_judged_is_in_it_with_its_new_value(rt):
    agent, judged, given = Agent("a"), [], []

    def adopt(ban):
        judged.append(ban.path)
        if len(judged) == 2:
            at_once(lambda: tell(rt, Ban(statement="new", path="new"), key=judged[0]))
        return Promote(Banned(path=ban.path))

    agent.promotion(step("adopt", Verdict[Banned], adopt, ban=Ban))
    agent.goal(
        step("sum", Out, lambda rules: given.extend(one.path for one in rules) or Out(), rules=All[Banned])
    )
    for path in "ab":
        tell(rt, Ban(statement=path, path=path), key=path)
    rt.run(agent)
    assert sorted(given) == ["a", "new"]
    assert rt.backtest(agent).changed == []
