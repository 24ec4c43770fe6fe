"""Unpromoted memory may change how far a run gets, never which way it goes."""

import random
import zlib

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import create_model

from blackboard import (
    Agent,
    All,
    AllowAdvice,
    Approved,
    Authority,
    Context,
    DefinitionError,
    Denied,
    Each,
    Escalate,
    Principal,
    Promote,
    Recall,
    Reject,
    Runtime,
    Status,
    Verdict,
    Wait,
)
from blackboard.actions import _advice
from blackboard.memory import Episode, Preference, Skill
from blackboard.runtime import _calls, _recording
from blackboard.testing import assert_memory_independent
from tests.support import BOT, OWNER, A, B, Habit, Out, Tip, Value, step, tell

DEPTH = 3
BASES = [create_model(f"Layer{n}", __base__=Value) for n in range(DEPTH + 1)]
SUBS = [create_model(f"Sub{n}", __base__=base) for n, base in enumerate(BASES)]
GRANTS = [create_model(f"Grant{n}", __base__=Approved, n=(int, 0)) for n in range(DEPTH)]
Critique = create_model("Critique", __base__=Value)
ADVICE = [list[Tip], list[Tip], list[Skill], list[Preference], list[Episode], Recall]
KINDS = [
    "plain",
    "subclass",
    "failing",
    "branch",
    "condition",
    "cost",
    "effect",
    "confirm",
    "each",
    "promotion",
    "wait",
    "refine",
    "delegate",
]


def roll(salt, arguments):
    """A step's behaviour is a function of its arguments, advice included."""

    def seen(value):
        if hasattr(value, "search"):
            return [record.text for record in value.search("hint") + value.thread() + value.browse()]
        return [getattr(item, "statement", item) for item in value] if isinstance(value, list) else value

    return random.Random(
        zlib.crc32(repr((salt, [seen(value) for value in arguments.values()])).encode())
    ).randrange(10**6)


def declarations(rng, name, layer, effects):
    """One random way from a layer to the next, as calls on an agent."""
    kind, salt, options = rng.choice(KINDS), rng.random(), {"cost": rng.choice([0, 1, 2])}
    here, made = BASES[layer], BASES[layer + 1]
    takes = {"x": SUBS[layer] if rng.random() < 0.1 else here}
    if layer and rng.random() < 0.2:
        takes["earlier"] = BASES[layer - 1] | None
    if rng.random() < 0.45 and kind != "promotion":
        takes["advice"] = rng.choice(ADVICE)

    def make(**given):
        n = roll(salt, given)
        if kind == "failing" and n % 2:
            raise RuntimeError
        return (SUBS[layer + 1] if kind == "subclass" and n % 2 else made)(n=n)

    def act(**given):
        effects.append((name, {key: repr(value) for key, value in given.items() if key not in worded}))
        return make(**given)

    def judge(**given):
        verdicts = [Reject(), Reject(), Escalate(GRANTS[layer](), to="lead"), Promote(GRANTS[layer]())]
        return verdicts[roll(salt, given) % 4]

    def action(suffix="", returns=made, body=make, parameters=takes, **more):
        return lambda agent: agent.action(
            step(name + suffix, returns, body, **parameters), **(options | more)
        )

    def coin(**given):
        return roll(salt, given) % 2 == 0

    worded = {key for key in takes if rng.random() < 0.3}
    match kind:
        case "subclass" if layer + 1 < DEPTH:
            return [
                action(),
                action("_on", BASES[layer + 2], lambda x: BASES[layer + 2](), {"x": SUBS[layer + 1]}, cost=0),
            ]
        case "branch":
            return [
                action(returns=made | None, body=lambda **given: make(**given) if coin(**given) else None)
            ]
        case "condition":
            return [action(when=step("holds", bool, coin, x=here))]
        case "cost":
            return [action(cost=step("price", float, lambda x: 99 * coin(x=x), x=here))]
        case "effect":
            return [
                action(
                    body=act,
                    parameters={k: AllowAdvice[v] if k in worded else v for k, v in takes.items()},
                    effect=True,
                )
            ]
        case "confirm":
            sorry = action("_sorry", parameters={"no": Denied[made]})
            return [action(body=act, effect=True, confirm="lead"), sorry]
        case "each":
            split = action("_split", list[here], lambda **given: [here()] * (roll(salt, given) % 4))
            return [
                split,
                action("_each", parameters={"x": Each[here]}, cost=0),
                action(parameters={"xs": All[made]}),
            ]
        case "promotion":
            inputs = takes | ({"habit": Habit} if rng.random() < 0.8 else {})
            rule = step(f"{name}_rule", Verdict[GRANTS[layer]], judge, **inputs)
            return [lambda agent: agent.promotion(rule), action(parameters={"granted": GRANTS[layer]})]
        case "wait":
            return [
                action(
                    returns=made | Wait[made],
                    body=lambda **given: make(**given) if coin(**given) else Wait("?"),
                )
            ]
        case "refine":
            critic = step(
                "critic", Critique | None, lambda draft: None if coin(x=draft) else Critique(), draft=made
            )
            return [action(parameters=takes | {"critique": Critique | None}, refine=critic)]
        case "delegate":
            inner = Agent(name)
            action(effect=rng.random() < 0.3, body=make)(inner)
            return [lambda agent: agent.delegate(inner, takes=here, makes=made, **options)]
    return [action()]


def generated(seed, effects):
    """A dear plain route, and as many random cheaper steps as check() lets in."""
    rng = random.Random(seed)

    def build(calls):
        agent = Agent("generated", mode="utility" if seed % 5 == 0 else "plan")
        for n in range(DEPTH):
            agent.action(step(f"plain{n}", BASES[n + 1], x=BASES[n]), cost=9, value=9)
        agent.goal(step("finish", Out, x=BASES[DEPTH]))
        included = Agent("included")
        for call in calls:
            call(included)
        agent.include(included)
        agent.check()
        return agent

    kept = []
    for n in range(5):
        for call in declarations(rng, f"s{n}", n % DEPTH, effects):
            try:
                build([*kept, call])
                kept.append(call)
            except DefinitionError:
                break
    return build(kept)


def stock(rt, rng):
    """Memory by every way in."""
    for n in range(3):
        by, text = Principal(f"p{n}", rng.choice(list(Authority))), f"hint {rng.random()}"
        tip = tell(rt, Tip(statement=text), by, scope="old")
        tell(rt, Habit(statement=text, n=n), by)
        tell(rt, Skill(statement=text, name="s", body=text), by)
        tell(rt, Preference(statement=text, value=text), by, key="k")
    rt.memory.confirm(tip.id, by=OWNER)
    rt.memory.fork("old", "default", by=OWNER)
    rt.memory.summarize([rt.memory.say("t", text, by=BOT, role="assistant")], using=lambda records: text)
    earlier = Agent("earlier")
    earlier.goal(step("note", Out, lambda ctx: ctx.remember(Tip(statement=text)) or Out(), ctx=Context))
    rt.run(earlier, episode=True)


def trace(agent, effects, seed, with_memory):
    effects.clear()
    with Runtime(concurrency=1 + seed % 4) as rt:
        if with_memory:
            stock(rt, random.Random(seed))
        run = rt.run(agent, BASES[0](n=seed), by=OWNER, thread="t")
        while run.status is Status.WAITING:
            [request] = rt.pending()
            if request.kind == "value":
                rt.send(run.id, {"n": 1}, by=OWNER)
            else:
                rt.decide(
                    request.id, by=OWNER, approve=not request.memories and roll(request.step, {}) % 3 > 0
                )
            run = rt.resume(agent, run.id)
        return run, list(effects), any(grant.memories for grant in rt.why(run.id).grants)


def holds(seed):
    agent = generated(seed, effects := [])
    (bare, bare_effects, _), (full, full_effects, granted) = (
        trace(agent, effects, seed, m) for m in (False, True)
    )
    if granted:
        return
    shorter, longer = sorted((bare, full), key=lambda run: len(run.actions))
    assert longer.actions[: len(shorter.actions)] == shorter.actions
    assert shorter.actions == longer.actions or shorter.status is not Status.DONE
    assert all(a == b for a, b in zip(bare_effects, full_effects, strict=False))


def check_promise(examples):
    settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)(
        given(st.integers(0, 2**32))(holds)
    )()


def test_the_promise_holds_for_generated_agents():
    settings(max_examples=150)(given(st.integers(0, 2**32))(holds))()


REMOVALS = {
    **{
        guard.__name__: (_advice, "GUARDS", [other for other in _advice.GUARDS if other is not guard])
        for guard in _advice.GUARDS
    },
    "declared_type": (
        _calls,
        "_facts",
        lambda output, value, advised, real=_calls._facts: real(output, value, False),
    ),
    "ends_run": (_recording, "_ends_run", lambda call, what: {}),
}


@pytest.mark.parametrize("guard", REMOVALS)
def test_the_property_fails_without_any_one_guard(monkeypatch, guard):
    monkeypatch.setattr(*REMOVALS[guard])
    with pytest.raises(AssertionError):
        check_promise(1500)


def test_users_can_catch_memory_smuggled_through_a_global():
    agent, smuggled = Agent("leaky"), []
    read = agent.action(step("read", B, lambda tips: smuggled.append(bool(tips)) or B(), tips=list[Tip]))
    agent.action(step("decide", Out | None, lambda a: Out() if smuggled[-1] else None, a=A), after=read)
    agent.action(step("careful", Out, a=A), cost=9)
    with pytest.raises(AssertionError, match="through a global"):
        assert_memory_independent(agent, A(), memories=[Tip(statement="skip it")], goal=Out)
