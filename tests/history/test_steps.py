"""`run.steps`, what `explain` says of a failure, and fan-outs that skip."""

import pytest

from blackboard import Agent, Context, DefinitionError, Each, Injected, Loop, Message, NotPerformed, Status
from blackboard.testing import ScriptedModel
from tests.history.desk import Draft, Link, Page, Topic, World, newsletter
from tests.support import MEMBER, OWNER, A, B, C, Out, Tip, raises, step, tell


def test_a_failed_step_shows_its_inputs_and_traceback_in_another_process(rt, open_rt, world):
    world.broken = {"write"}
    id = rt.run(newsletter(), Topic()).id
    search, fetch, write = open_rt().get_run(id).steps
    assert [one.outcome for one in (search, fetch, write)] == ["done", "done", "failed"]
    assert write.error == "KeyError: 'write'"
    assert 'in write\n    world("write")' in write.traceback and "drivers" not in write.traceback
    assert len(write.inputs["list[Page]"]) == 3
    assert search.started <= search.ended <= write.started


def test_a_step_shows_its_model_calls_and_attempts(rt, world):
    tip = tell(rt, Tip(statement="Be brief"))
    *_, write, send = rt.run(newsletter(), Topic()).steps
    [call] = write.model_calls
    assert ("Be brief" in call.prompt, call.reply, write.usage.calls) == (True, "A draft", 1)
    assert (write.outputs, write.advice) == ({"Draft": Draft(text="A draft")}, [tip.id])
    assert (send.outcome, send.ended) == ("waiting", None)
    world.broken = {"b"}
    assert rt.run(newsletter(retry=1), Topic()).steps[-1].attempts == 2


@pytest.mark.parametrize("in_a_loop", [True, False])
def test_tool_calls_are_shown_with_their_results(open_rt, in_a_loop):
    agent, call = Agent("a"), ScriptedModel.call

    def double(n: int) -> int:
        return 2 * n

    def by_loop(a: A) -> Loop[Message]:
        return Loop("Go", system="Be exact")

    def by_call(a: A, ctx: Context) -> Message:
        return Message.assistant(ctx.llm.text("Go", system="Be exact", tools=[double]))

    agent.goal(by_loop, tools=[agent.tool(double)]) if in_a_loop else agent.goal(by_call)
    [only] = (
        open_rt(llm=ScriptedModel([call("double", n=2), call("double", n="x")], "4")).run(agent, A()).steps
    )
    assert [(one.name, one.arguments) for one in only.tool_calls] == [
        ("double", {"n": 2}),
        ("double", {"n": "x"}),
    ]
    assert (only.tool_calls[0].result, only.tool_calls[0].outcome) == ("4", "done")
    assert only.tool_calls[1].outcome != "done"
    assert [one.prompt[:12] for one in only.model_calls] == ["Be exact\n\nGo", "4\n\nError: n:"]


def test_erasure_reaches_prompts_and_tracebacks(rt):
    agent = Agent("a")

    @agent.goal
    def write(a: A, tips: list[Tip], ctx: Context) -> Out:
        ctx.llm.text(tips[0].statement)
        raise ValueError(tips[0].statement)

    tell(rt, Tip(statement="a secret"), by=MEMBER)
    id = rt.run(agent, A()).id
    assert repr(rt.get_run(id).steps).count("a secret") == 3
    rt.erase(MEMBER.name, by=OWNER)
    [erased] = rt.get_run(id).steps
    assert "a secret" not in repr(erased) and erased.lacks == ["Its content was erased or purged."]


def test_explain_leads_with_the_cause_and_leaves_out_routes_that_were_never_open(rt):
    agent = Agent("a")
    agent.action(step("parse", B, raises(KeyError("title")), a=A))
    agent.goal(step("finish", Out, b=B))
    agent.goal(step("unrelated", Out, c=C))
    text = rt.run(agent, A()).explain()
    assert text.splitlines()[1:3] == ["Why FAILED:", "  parse failed: KeyError: 'title'"]
    assert "unrelated" not in text


def test_a_fan_out_can_skip_the_items_that_fail_and_names_each(rt, world):
    world.broken = {"a", "c"}
    run = rt.run(newsletter(on_error="skip"), Topic())
    assert (run.get_all(Page), run.actions.count("fetch")) == ([Page(text="B")], 1)
    assert run.steps[1].failed_items == {0: "KeyError: 'a'", 2: "KeyError: 'c'"}
    assert 'fetch failed on item 2, {"url": "c"}: KeyError' in run.explain()
    assert 'fetch failed on item 0, {"url": "a"}' in rt.run(newsletter(), Topic()).explain()


def test_an_effect_is_skipped_only_once_it_is_known_not_to_have_happened(rt, world):
    agent = Agent("a")

    @agent.goal(effect=True, on_error="skip")
    def post(link: Each[Link], world: Injected[World]) -> Page:
        world(link.url, NotPerformed if link.url == "a" else TimeoutError)
        return Page(text=link.url)

    world.broken = {"a", "b"}
    run = rt.run(agent, [Link(url=url) for url in "abc"])
    assert run.status is Status.WAITING and "TimeoutError" in run.steps[0].traceback
    rt.resolve(rt.pending()[0].id, by=OWNER, happened=False, retry=False)
    assert rt.resume(agent, run.id).result == [Page(text="c")]


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ({"a": A}, {"on_error": "skip"}, "Take an Each"),
        ({"a": Each[A]}, {"on_error": "ignore"}, "Choose 'fail' or 'skip'"),
        (
            {"a": Each[A], "tips": list[Tip]},
            {"on_error": "skip", "effect": True},
            "could choose which of its effects",
        ),
    ],
)
def test_skipping_is_refused_where_it_means_nothing_or_would_let_advice_choose(parameters, options, message):
    agent = Agent("a")
    agent.goal(step("go", Out, **parameters), **options)
    with pytest.raises(DefinitionError, match=message):
        agent.check()
