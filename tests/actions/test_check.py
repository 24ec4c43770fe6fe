from __future__ import annotations

from typing import Annotated, Generic, Optional, TypeVar

import pytest
from pydantic import BaseModel, create_model

from blackboard import (
    Agent,
    All,
    AllowAdvice,
    Context,
    DefinitionError,
    Denied,
    Each,
    Named,
    Recall,
    Runtime,
    Verdict,
)
from tests.support import A, B, C, Habit, Out, Pass, Tip, step

T = TypeVar("T")
Wrapping = create_model("Wrapping", inner=(list[Pass], []))


def problems(*declarations):
    agent = Agent("a")
    for function, options in declarations:
        others = {name: value for name, value in options.items() if name != "role"}
        getattr(agent, options.get("role", "action"))(function, **others)
    try:
        agent.check()
    except DefinitionError as error:
        return error.problems
    return ()


async def slow(a: A) -> bool:
    return True


@pytest.mark.parametrize(
    ("function", "options", "said"),
    [
        (step("bad", B, x=str), {}, "'x' of bad is str"),
        (lambda x: x, {"name": "bad"}, "has no type"),
        (step("bad", str, a=A), {}, "return type is str"),
        (step("bad", B, a=A), {"cost": -1}, "cost is -1"),
        (step("bad", B, a=A), {"cost": float("nan")}, "cost is nan"),
        (step("bad", B, a=A), {"when": "ready"}, "the string 'ready'"),
        (step("bad", B, a=A), {"when": slow}, "is async"),
        (step("bad", B, a=A), {"when": step("c", bool, ctx=Context)}, "not a value on the board"),
        (step("bad", B, a=A), {"after": slow}, "not a step of this agent"),
        (step("bad", B, a=A), {"effect": True, "retry": 1}, "could repeat an effect"),
        (step("bad", B, a=A), {"efect": True}, "no option efect="),
        (step("bad", B, a=A, b=A), {}, "Give each a slot"),
        (step("bad", B, a=A | C), {}, "is a union"),
        (step("bad", B, a=list[A]), {}, "Write All[T]"),
        (step("bad", B, a="Nowhere"), {}, "cannot be resolved"),
        (step("bad", B, h=Habit), {}, "memory never meets a precondition"),
        (step("bad", B, h=Habit | None), {}, "memory never meets a precondition"),
        (step("bad", Habit, a=A), {}, "ctx.remember()"),
        (step("bad", Pass, a=A), {}, "only the gate can make"),
        (step("bad", B | Wrapping, a=A), {}, "Pass inside Wrapping"),
        (step("bad", Denied[Pass], a=A), {}, "only the gate can make"),
        (step("bad", B, no=Denied[Pass]), {}, "nothing can give it"),
        (step("bad", B, m=Recall), {"confirm": "lead"}, "Recall reads memory afterwards"),
        (step("bad", B | C, a=Each[A]), {}, "an Each action returns"),
        (step("bad", B, a=A), {"refine": step("c", C | None, b=B)}, "never sees the critique"),
        (step("bad", Pass, h=Habit), {"role": "promotion"}, "returns Verdict[T]"),
        (step("bad", Verdict[Pass], h=Habit, t=Tip), {"role": "promotion"}, "one memory at a time"),
        (step("bad", Verdict[Pass], h=list[Habit]), {"role": "promotion"}, "one memory at a time"),
        (step("bad", Verdict[Pass], m=Recall), {"role": "promotion"}, "one memory at a time"),
    ],
)
def test_a_mistake_is_reported_with_its_step_and_place(function, options, said):
    found = problems((function, options))[0]
    assert said in found
    assert ".py:" in found and ": bad: " in found


def test_every_mistake_is_listed_at_once():
    twin = create_model("A")
    found = problems(
        (step("x", B, a=A), {}),
        (step("x", B, a=A), {}),
        (step("y", B, a=twin), {}),
        (step("z", B, a=int), {"cost": -1}),
    )
    assert len(found) == 4
    assert "same name" in found[0] and "both stored as 'A'" in found[3]


@pytest.mark.parametrize(
    ("function", "options", "place"),
    [
        (step("end", Out, a=A), {"when": step("ok", bool, c=C)}, "its condition ok"),
        (step("end", Out, a=A), {"when": step("ok", bool, c=C | None)}, "its condition ok"),
        (step("end", Out, a=A), {"cost": step("price", float, c=C)}, "its cost function"),
        (step("end", Out | None, c=C), {}, "an action that branches"),
        (step("end", Out | A, c=C | None), {}, "an action that branches"),
        (step("end", Out, c=Each[C]), {"effect": True}, "the Each parameter"),
        (step("end", Out, c=C), {"effect": True}, "an effect through 'c'"),
        (step("end", Out, c=All[C]), {"effect": True}, "an effect through 'c'"),
    ],
)
@pytest.mark.parametrize("advice", [list[Tip], Recall])
def test_advice_is_refused_where_it_could_steer_with_the_path_and_ways_out(advice, function, options, place):
    [found] = problems(
        (step("read", B, tips=advice), {}),
        (step("carry", tuple[C, list[C]], b=B), {}),
        (function, dict(options)),
    )
    assert place in found
    assert "-> read -> B -> carry -> " in found and "@agent.promotion" in found


def test_the_ways_out_are_accepted():
    assert not problems(
        (step("read", B, tips=list[Tip]), {}),
        (step("comment", A, b=AllowAdvice[B], tips=AllowAdvice[list[Tip]]), {"effect": True}),
        (step("deploy", C | None, b=B), {"effect": True, "confirm": "lead"}),
        (step("vet", Verdict[Pass], b=B), {"role": "promotion"}),
        (step("act", Out | None, granted=Pass, c=C), {"effect": True}),
    )


def test_postponed_local_generic_and_optional_annotations_work():
    class Local(BaseModel):
        n: int

    class Box(BaseModel, Generic[T]):
        item: T

    class Tools:
        def wrap(self, local: Local, b: Optional[B] = None) -> Box[int]:  # noqa: UP045
            return Box[int](item=local.n)

    agent = Agent("a")
    agent.action(Tools().wrap)

    @agent.goal()
    def finish(box: Box[int], left: Annotated[A, Named("left")]) -> Out:
        return Out(n=box.item + left.n)

    assert Runtime().run(agent, Local(n=1), named={"left": A(n=2)}).result.n == 3
    assert finish(Box[int](item=1), A()).n == 1


def test_methods_need_an_instance_and_each_instance_gets_its_own_agent():
    agent = Agent("a")

    class Adder:
        def __init__(self, by):
            self.by = by

        def positive(self, a: A) -> bool:
            return self.by > 0

        @agent.goal(when=positive)
        def add(self, a: A) -> Out:
            return Out(n=a.n + self.by)

    with pytest.raises(DefinitionError, match=r"agent\.bind\(instance\)"):
        agent.check()
    assert Runtime().run(agent.bind(Adder(2)), A(n=1)).result.n == 3
    assert Runtime().run(agent.bind(Adder(0)), A(n=1)).status == "stuck"
