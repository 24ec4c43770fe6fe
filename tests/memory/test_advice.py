from datetime import UTC, datetime
from typing import Annotated

import pytest

from blackboard import Advice, Agent, Authority, DefinitionError, Each, Loop, Recall, Runtime, Status, render
from blackboard.memory import Inherit
from blackboard.testing import ScriptedModel
from tests.support import MEMBER, OWNER, STRANGER, A, B, Out, Tip, answer, raises, step, tell

TOPIC = step("topic", str, lambda a: a.text, a=A)


def advised(wanted=None, returns=Out, more=(), **options):
    agent, got = Agent("a"), []

    def use(tips, **others):
        got.append(tips)
        return Out() if returns is Out else Loop("go")

    tips = Annotated[list[Tip], wanted] if wanted else list[Tip]
    agent.goal(step("use", returns, use, a=A, tips=tips, **dict(more)), **options)
    return agent, got


def conventions(rt):
    for text in ["Quote SQL names", "Index SQL joins", *(f"Convention {n}" for n in range(28))]:
        tell(rt, Tip(statement=text), MEMBER)


@pytest.mark.parametrize(
    "shape", [{}, {"confirm": "lead"}, {"returns": Loop[Out]}, {"more": {"b": Each[B]}}], ids=str
)
def test_the_relevant_advice_is_pushed_with_a_note_of_the_rest(open_rt, shape):
    (agent, got), rt = advised(Advice(about=TOPIC, limit=3), **shape), open_rt(llm=ScriptedModel(Out()))
    conventions(rt)
    run = rt.run(agent, A(text="some SQL"), [B()])
    run = answer(rt, agent, run) if "confirm" in shape else run
    assert ["SQL" in tip.statement for tip in got[0]] == [True, True, False]
    assert "holds more" in render(got[0]) and "got only 3 memories as tips" in run.explain()


@pytest.mark.parametrize(("limit", "given", "noted"), [(None, 20, True), (30, 30, False)])
def test_a_note_is_made_only_if_some_are_left_out(limit, given, noted):
    (agent, got), rt = advised(limit and Advice(limit=limit)), Runtime()
    conventions(rt)
    assert (
        ("got only" in rt.run(agent, A()).explain()) == noted == ("holds more" in render(got[0], tokens=9000))
    )
    assert len(got[0]) == given


@pytest.mark.parametrize(
    ("floor", "expected"),
    [(Authority.UNTRUSTED, ["Quote SQL", "SQL SQL"]), (Authority.MEMBER, ["Quote SQL", "Other"])],
)
def test_junk_never_displaces_a_stronger_match_and_a_floor_keeps_it_out(floor, expected):
    (agent, got), rt = advised(Advice(about=TOPIC, limit=2, min_authority=floor)), Runtime()
    for text, by in [("Quote SQL", OWNER), ("Other", OWNER), ("SQL SQL", STRANGER)]:
        tell(rt, Tip(statement=text), by)
    rt.run(agent, A(text="SQL"))
    assert [tip.statement for tip in got[0]] == expected


@pytest.mark.parametrize("body", [raises(KeyError()), lambda: None])
def test_a_query_function_that_gives_no_query_fails_the_run(body):
    run = Runtime().run(advised(Advice(about=step("topic", str, body)))[0], A())
    assert run.status is Status.FAILED and "about= function topic" in run.explain()


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        (advised(Advice(about=step("topic", str, b=B)))[0], "which the step does not"),
        (advised(Advice)[0], "misuses Advice"),
        (advised(more={"b": Annotated[B, Advice()]})[0], "misuses Advice"),
    ],
)
def test_a_mistake_names_its_remedy(agent, said):
    with pytest.raises(DefinitionError, match=said):
        agent.check()


def employer(rt, name, year, by=MEMBER):
    said = rt.memory.observe(f"{name}, {year}", by=by, source="chat", at=datetime(year, 1, 1, tzinfo=UTC))
    return rt.memory.remember(Tip(statement=name), evidence=[said], key="employer")


def test_under_one_key_the_later_said_holds(rt, clock):
    def holding():
        return rt.memory.get("default/Tip/employer").text

    current = employer(rt, "Globex", 2026)
    assert (employer(rt, "Initech", 2021).state, holding()) == ("superseded", "Globex")
    assert employer(rt, "Globex", 2028).id == current.id
    assert employer(rt, "Initech", 2027).state == "superseded"
    rt.memory.confirm(current.id, by=MEMBER)
    assert employer(rt, "Initech", 2029).state == "superseded"
    assert employer(rt, "Future", 2999).state == "live"
    clock.advance(days=400)
    assert (employer(rt, "Hooli", 2031).state, holding()) == ("live", "Hooli")
    assert (employer(rt, "Owned", 2001, by=OWNER).state, holding()) == ("live", "Owned")


def test_my_means_the_asker():
    rt, agent = Runtime(), Agent("a")
    agent.goal(
        step("find", Out, lambda memory: Out(text=memory.search("my dog")[0].speakers[0]), memory=Recall)
    )
    for person in (MEMBER, OWNER):
        rt.memory.observe("The dog is brown", by=person, source=person.name)
    for person in (MEMBER, OWNER):
        assert rt.memory.search("What colour is my dog?", asker=person)[0].speakers == (person.name,)
        assert rt.run(agent, by=person).result.text == person.name


@pytest.mark.parametrize("order", [["new", "old"], ["old", "new"]])
def test_a_fork_keeps_the_later_said_in_either_order(rt, order):
    for scope, year in [("new", 2020), ("new", 2026), ("old", 2023)]:
        said = rt.memory.observe(
            f"{year}", by=OWNER, source="chat", scope=scope, at=datetime(year, 1, 1, tzinfo=UTC)
        )
        rt.memory.remember(Tip(statement=scope), evidence=[said], key="k")
    rt.memory.fork(order, "next", by=OWNER, choose=lambda record: Inherit("style"))
    assert rt.memory.get("next/Tip/k", scope="next").text == "new"
