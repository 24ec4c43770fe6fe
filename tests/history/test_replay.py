"""`rt.replay`, and runs that are exported as tests."""

import json
from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    Context,
    Each,
    Escalate,
    InputError,
    Loop,
    Message,
    ModelError,
    Promote,
    Recall,
    Reject,
    Verdict,
    Wait,
    render,
)
from blackboard._runtime import host_of
from blackboard.store import tables
from blackboard.testing import ScriptedModel, assert_replays
from tests.history.desk import Filed, Link, Page, Topic, World, newsletter
from tests.history.test_rerun import editor, failed_at
from tests.support import MEMBER, OWNER, STRANGER, A, B, Habit, Out, Pass, Tip, answer, gated, step, tell

call = ScriptedModel.call


def everything(rt):
    with host_of(rt).db.read() as tx:
        return [list(map(tuple, tx.all(table.select()))) for table in tables.metadata.sorted_tables]


@pytest.fixture
def sent(rt):
    tell(rt, Tip(statement="Be brief"), by=MEMBER)
    return answer(rt, newsletter(), rt.run(newsletter(), Topic()))


def test_a_replay_calls_no_model_performs_no_effect_and_writes_nothing(rt, sent, world, model):
    rt.revoke(rt.memory.browse(type=Tip)[0].id, by=OWNER)
    tell(rt, Tip(statement="A later tip"))
    before = everything(rt)
    replayed = rt.replay(newsletter(), sent.id)
    assert (replayed.same, replayed.actions, replayed.diverged_at) == (True, sent.actions, None)
    assert (len(model.prompts), world.calls["send"], world.calls["search"]) == (1, 1, 2)
    assert everything(rt) == before


def test_a_changed_prompt_stops_it_and_is_shown_as_a_diff(rt, sent):
    replayed = rt.replay(newsletter("Sing about"), sent.id)
    assert (replayed.same, replayed.diverged_at, replayed.actions[-1]) == (False, "write", "write")
    assert "-Write about\n+Sing about" in replayed.diff


def test_leaving_out_an_observation_leaves_out_the_advice_made_from_it(rt, sent):
    [said] = rt.memory.browse(type="Observation")
    replayed = rt.replay(newsletter(), sent.id, without=[said.id])
    assert replayed.diverged_at == "write" and "Be brief" in replayed.diff


def test_without_its_memory_a_run_goes_the_long_way_unless_another_would_have_passed(rt):
    spare, used = tell(rt, Habit(statement="spare")), tell(rt)
    run = rt.run(gated(), A())
    tell(rt, Habit(statement="later"))
    assert rt.replay(gated(), run.id, without=[used]).same
    replayed = rt.replay(gated(), run.id, without=[used, spare])
    assert (replayed.actions, replayed.diverged_at) == (["long_way", "finish"], "long_way")


def test_it_stops_at_an_effect_that_the_run_did_not_perform_or_gave_other_arguments(rt, world):
    def build(n, name="pay"):
        agent = Agent("a")
        agent.action(step("price", B, lambda a: B(n=n), a=A))
        agent.goal(step(name, Out, lambda b: world(name) or Out(), b=B), effect=True)
        return agent

    run = rt.run(build(1), A())
    other_sum, other_effect = rt.replay(build(2), run.id), rt.replay(build(1, "wire"), run.id)
    assert (other_sum.diverged_at, other_sum.actions) == (
        "pay",
        ["price", "pay"],
    ) and '+  "n": 2' in other_sum.diff
    assert (other_effect.diverged_at, other_effect.actions) == ("wire", ["price", "wire"])
    assert world.calls == {"pay": 1}


def test_a_changed_result_is_put_down_to_the_step_that_first_differs(rt):
    def build(n):
        agent = Agent("a")
        agent.action(step("price", B, lambda a: B(n=n), a=A))
        agent.goal(step("finish", Out, lambda b: Out(n=b.n), b=B))
        return agent

    assert rt.replay(build(2), rt.run(build(1), A()).id).diverged_at == "price"


@pytest.mark.parametrize("given", ["yes", "no", "corrected", "standing", "silence", "nothing yet"])
def test_peoples_answers_are_given_again(rt, clock, given):
    def build(role="lead"):
        ask = Escalate(Pass(), role, ttl=3600, timeout=60)
        return gated(lambda habit, a: ask, shortcut=lambda a, granted: B(n=granted.n))

    tell(rt)
    run = rt.run(build(), A())
    if given == "silence":
        clock.advance(timedelta(minutes=2))
        run = rt.resume(build(), run.id)
    elif given != "nothing yet":
        run = answer(rt, build(), run, given != "no", value={"n": 7} if given == "corrected" else None)
    run = rt.run(build(), A()) if given == "standing" else run
    assert rt.replay(build(), run.id).same
    assert given == "standing" or rt.replay(build("cfo"), run.id).diverged_at == "rule"


def test_a_run_that_waits_is_not_the_same_as_one_that_no_longer_asks(rt):
    tell(rt)
    run = rt.run(gated(lambda habit, a: Escalate(Pass(), "lead")), A())
    assert rt.replay(gated(), run.id).diverged_at == "shortcut"


def test_a_failure_replays_and_a_fix_shows_as_a_difference(rt, world):
    failed = failed_at(rt, world, "file")
    assert rt.replay(newsletter(), failed.id).diverged_at == "file"
    world.broken = {"file"}
    assert rt.replay(newsletter(), failed.id).same
    world.broken = set()
    assert rt.replay(newsletter(), rt.rerun(newsletter(), failed.id).id).same


def test_loops_replay_and_a_changed_guard_shows(open_rt, world):
    rt = open_rt(services=[world], llm=ScriptedModel(call("edit", path="a"), call("edit", path="b"), "Done"))
    run = rt.run(editor(), A())
    assert rt.replay(editor(), run.id).same
    assert "+Error: edit was not allowed: too many" in rt.replay(editor(most=1), run.id).diff
    assert world.calls == {"a": 1, "b": 1}


def test_chats_searches_values_clocks_repairs_and_fan_outs_replay(open_rt, clock):
    agent = Agent("a")

    @agent.action
    def ask(message: Message) -> Wait[A]:
        return Wait("How many?")

    @agent.action
    def links(a: A) -> list[Link]:
        return [Link(url=f"word{n}") for n in range(a.n)]

    @agent.action
    async def read(link: Each[Link], memory: Recall, ctx: Context) -> Page:
        return await ctx.llm.acreate(Page, f"{link.url} {render(await memory.asearch(link.url))}")

    @agent.goal(after=read)
    def reply(message: Message, memory: Recall, ctx: Context) -> Loop[Message]:
        return Loop([*memory.messages(), message], system=str(ctx.now))

    def respond(prompt):
        return "Hello" if "word" not in prompt else {"text": "x"} if "cannot be used" in prompt else {}

    rt = open_rt(llm=ScriptedModel(respond=respond))
    for n in range(3):
        rt.memory.observe(f"word{n}", by=OWNER, source=f"s{n}")
    for text in ("Hi", "Again"):
        run = rt.run(agent, Message.user(text), by=MEMBER, thread="t")
        rt.send(run.id, A(n=3), by=MEMBER)
        assert rt.resume(agent, run.id).result.text == "Hello"
    clock.advance(days=1)
    assert str(rt.replay(agent, run.id)).startswith("The replay is the same")


def test_delegates_and_rules_that_ask_a_model_replay(rt, model):
    outer = Agent("outer")
    outer.delegate(newsletter(), takes=Topic, makes=Filed)

    @outer.promotion
    def rule(habit: Habit, ctx: Context) -> Verdict[Pass]:
        return Promote(Pass()) if ctx.llm.text(habit.statement) else Reject()

    outer.goal(step("finish", Out, filed=Filed, granted=Pass))
    tell(rt, by=(speaker := OWNER))
    run = answer(rt, outer, rt.run(outer, Topic()), by=MEMBER)
    assert rt.replay(outer, run.id).same and len(model.prompts) == 2
    rt.erase(speaker.name, by=OWNER)
    assert "take the shortcut" not in repr(everything(rt))


def test_a_models_failure_replays(open_rt, world):
    rt = open_rt(services=[world], llm=ScriptedModel(ModelError("down")))
    assert rt.replay(newsletter(), rt.run(newsletter(), Topic()).id).same


def test_erased_content_is_skipped_and_never_exported(rt, sent, tmp_path):
    rt.erase(MEMBER.name, by=OWNER)
    replayed = rt.replay(newsletter(), sent.id)
    assert (replayed.same, replayed.skipped) == (False, True)
    with pytest.raises(InputError, match="erased or purged"):
        rt.export_run(sent.id, tmp_path / "run.json")


def test_an_exported_run_is_a_test_that_needs_no_database(rt, sent, tmp_path):
    rt.export_run(sent.id, path := tmp_path / "run.json")
    assert "holds the run's content" in json.loads(path.read_text())["notice"]
    assert_replays(newsletter(), path, services=[world := World()])
    assert "send" not in world.calls
    with pytest.raises(AssertionError, match=r"diverged at write(.|\n)*\+Sing about"):
        assert_replays(newsletter("Sing about"), path, services=[world])
    with pytest.raises(InputError, match="exists already"):
        rt.export_run(sent.id, path)
    with pytest.raises(InputError, match="not of 'gated'"):
        assert_replays(gated(), path)
    path.write_text("{}")
    with pytest.raises(InputError, match="is not an exported run"):
        assert_replays(newsletter(), path)


def test_an_exported_promotion_is_judged_by_todays_rule(rt, tmp_path):
    tell(rt)
    rt.export_run(rt.run(gated(effect=True), A()).id, path := tmp_path / "run.json")
    assert_replays(gated(effect=True), path)
    with pytest.raises(AssertionError, match="diverged at long_way"):
        assert_replays(gated(lambda habit, a: Reject(), effect=True), path)


def test_a_loop_that_waited_or_was_continued_by_a_rerun_replays(open_rt, world):
    agent = Agent("a")
    edit = agent.tool(
        step("edit", str, lambda path: world(path) or "edited", path=str), effect=True, confirm="lead"
    )
    agent.goal(step("fix", Loop[Message], lambda a: Loop("Fix it"), a=A), tools=[edit])
    rt = open_rt(llm=ScriptedModel(call("edit", path="a"), ValueError("odd"), "Done"))
    failed = answer(rt, agent, rt.run(agent, A()))
    again = rt.rerun(agent, failed.id)
    assert (again.result.text, rt.replay(agent, failed.id).same, rt.replay(agent, again.id).same) == (
        "Done",
        True,
        True,
    )


def test_a_step_that_reads_what_the_run_then_changed_can_give_its_recorded_result(rt, world):
    agent = Agent("a")
    agent.action(step("look", B, lambda a: B(n=world.calls["restart"]), a=A))
    agent.goal(step("restart", Out, lambda b: world("restart") or Out(), b=B), effect=True)
    run = rt.run(agent, A())
    assert not rt.replay(agent, run.id).same
    assert rt.replay(agent, run.id, recorded=["look"]).same
    with pytest.raises(InputError, match="Choose from look, restart"):
        rt.replay(agent, run.id, recorded=["peek"])


def test_a_promotion_that_no_longer_grants_is_named_when_nothing_else_can_run(rt):
    def build(verdict):
        agent = Agent("a")
        agent.promotion(step("rule", Verdict[Pass], lambda habit: verdict, habit=Habit))
        agent.goal(step("finish", Out, a=A, granted=Pass))
        return agent

    tell(rt)
    replayed = rt.replay(build(Reject("too old")), rt.run(build(Promote(Pass())), A()).id)
    assert replayed.diverged_at == "rule" and "too old" in replayed.reason


@pytest.mark.parametrize("approve", [True, False])
def test_a_chat_turn_replays_with_the_history_that_it_read(open_rt, approve):
    agent = Agent("shop")

    @agent.tool(effect=True, confirm="lead")
    def refund(cents: int) -> str:
        return "Refunded."

    @agent.goal(tools=[refund])
    def reply(message: Message, memory: Recall) -> Loop[Message]:
        return Loop([*memory.messages(), message])

    rt = open_rt(llm=ScriptedModel(ScriptedModel.call("refund", cents=5), "Not yet.", "Settled.", "Bye."))
    turns = [
        rt.run(agent, Message.user(text), by=STRANGER, thread="t") for text in ("Refund me", "Any news?")
    ]
    answer(rt, agent, turns[0], approve)
    turns.append(rt.run(agent, Message.user("Thanks"), by=STRANGER, thread="t"))
    assert [str(replayed) for turn in turns if not (replayed := rt.replay(agent, turn.id)).same] == []
