"""Path: run a random agent with no memory and with memory of every kind, and compare where the two runs went."""

import json
import random
import tempfile
import zlib
from datetime import timedelta
from pathlib import Path

from pydantic import create_model

from blackboard import (
    Agent,
    All,
    Allow,
    AllowAdvice,
    Approved,
    Authority,
    Context,
    DefinitionError,
    Denied,
    Each,
    Escalate,
    Loop,
    Principal,
    Promote,
    Recall,
    Reject,
    Status,
    Verdict,
    Wait,
    events,
    rules,
)
from blackboard.memory import Episode, Preference, Skill
from tests.generators.world import empty_runtime, reached, require
from tests.support import BOT, OWNER, A, Habit, Out, Tip, Value, step, tell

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
    "supplied",
    "model",
    "loop",
    "guarded",
]
SECOND = Principal("second", Authority.OWNER, {"lead"})
Supplied = create_model("Supplied", __base__=Value)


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

    def judge(ctx, **given):
        n, habit = roll(salt, given), given.get("habit")
        ask = Escalate(GRANTS[layer](), to="lead", quorum=1 + n // 4 % 2, not_speaker=n // 8 % 2 == 0)
        stock = (
            habit
            and [
                rules.said_by(habit, "lead"),
                rules.own_preference(habit, ctx),
                rules.independent_sources(habit, 2),
                rules.newer_than(habit, timedelta(days=1), ctx),
                rules.matches(habit.n, 1),
            ][n % 5]
        )
        return stock or [Reject(), ask, ask, Promote(GRANTS[layer]())][n % 4]

    def ask_the_model(ctx, **given):
        """The listener vetoes half of all prompts, and the step then fails."""
        ctx.llm.text(f"coin {roll(salt, given) % 2}")
        return make(**given)

    def action(suffix="", returns=made, body=make, parameters=takes, **more):
        return lambda agent: agent.action(
            step(name + suffix, returns, body, **parameters), **(options | more)
        )

    def coin(**given):
        return roll(salt, given) % 2 == 0

    def sift(**given):
        return make(**given) if coin(**given) else None

    def guard(agent, guarded, **parameters):
        def judge_call(**given):
            return [Allow(), Allow(), Reject(), Escalate(to="lead")][roll(salt, given) % 4]

        agent.guard(guarded, min_authority=Authority.AGENT)(step("check", Allow, judge_call, **parameters))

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
        case "guarded":
            function = step(name, made, make, **takes)
            return [
                lambda agent: (
                    agent.action(function, effect=True, **options),
                    guard(agent, function, x=takes["x"]),
                )
            ]
        case "loop":
            is_guarded = rng.random() < 0.6
            # With no floor, only check() keeps advice from choosing its calls.
            floor = None if is_guarded else Authority.UNTRUSTED

            def declare(agent):
                look = agent.tool(step(f"{name}_look", int, lambda n: n, n=int), trust=Authority.OWNER)
                touch = step(f"{name}_touch", int, lambda n: is_guarded or effects.append((name, n)), n=int)
                agent.tool(touch, effect=True, trust=Authority.OWNER, min_authority=floor)
                if is_guarded:
                    guard(agent, touch, n=int)
                begin = step(
                    name, Loop[made], lambda **given: Loop(f"use {name} {roll(salt, given)}"), **takes
                )
                agent.action(begin, tools=[look, touch], **options)

            return [declare]
        case "each":
            acts = rng.random() < 0.5
            split = action("_split", list[here], lambda **given: [here()] * (roll(salt, given) % 4))
            return [
                split,
                action("_each", made | None, act if acts else sift, {"x": Each[here]}, cost=0, effect=acts),
                action(parameters={"xs": All[made]}),
            ]
        case "promotion":
            inputs = takes | ({"habit": Habit} if rng.random() < 0.8 else {})
            rule = step(f"{name}_rule", Verdict[GRANTS[layer]], judge, ctx=Context, **inputs)
            return [lambda agent: agent.promotion(rule), action(parameters={"granted": GRANTS[layer]})]
        case "wait" if rng.random() < 0.5:
            return [action(returns=Wait[made], body=lambda **given: Wait("?"))]
        case "wait":
            return [
                action(
                    returns=made | Wait[made],
                    body=lambda **given: make(**given) if coin(**given) else Wait("?"),
                )
            ]
        case "supplied":
            return [action(parameters=takes | {"supplied": Supplied})]
        case "model":
            return [action(body=ask_the_model, parameters=takes | {"ctx": Context})]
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
    """A dear plain route that ends in an effect, and as many random cheaper steps as check() lets in."""
    rng = random.Random(seed)

    def finish(x, first, **more):
        effects.append(("finish", repr(first), repr(more)))
        return Out()

    # In some, nothing can finish until the stuck hook has supplied an input.
    needs = {"x": AllowAdvice[BASES[DEPTH]], "first": BASES[0]} | (
        {"supplied": Supplied} if seed % 7 == 0 else {}
    )

    def build(calls):
        agent = Agent("generated", mode="utility" if seed % 5 == 0 else "plan", strict=True)
        for n in range(DEPTH):
            agent.action(step(f"plain{n}", BASES[n + 1], x=BASES[n]), cost=9, value=9)
        agent.goal(step("finish", Out, finish, **needs), effect=True)
        included = Agent("included")
        for call in calls:
            call(included)
        agent.include(included)
        agent.check()
        return agent

    kept, agent = [], None
    for n in range(5):
        for call in declarations(rng, f"s{n}", n % DEPTH, effects):
            try:
                agent = build([*kept, call])
                kept.append(call)
            except DefinitionError:
                break
    return agent or build([])


EARLIER = Agent("earlier")
EARLIER.goal(step("note", Out, lambda a, ctx: ctx.remember(Tip(statement=a.text)) or Out(), a=A, ctx=Context))


def stock(rt, rng):
    """Memory by every way in."""
    for n in range(2):
        by, text = Principal(f"p{n}", rng.choice(list(Authority))), f"hint {rng.random()}"
        tip = tell(rt, Tip(statement=text), by, scope="old")
        tell(rt, Habit(statement=text, n=n), by)
        tell(rt, Preference(statement=text, value=text), by, key="k")
    rt.memory.confirm(tip.id, by=OWNER)
    rt.memory.fork("old", "default", by=OWNER)
    turn = rt.memory.say("t", text, by=BOT, role="assistant")
    rt.memory.summarize([turn], using=lambda records: text)
    rt.memory.extract(turn, rng.choice([Tip, Habit]))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "SKILL.md").write_text(f"---\ndescription: {text}\n---\n{text}")
        Path(folder, "in.jsonl").write_text(
            json.dumps({"text": f"hint {text}", "type": "Habit", "fields": {"n": 1}})
        )
        rt.memory.load_skills(folder, by=by)
        rt.memory.load(Path(folder, "in.jsonl"), by=by)
    rt.run(EARLIER, A(text=text), episode=True)


def veto(event):
    return events.Veto("tails") if isinstance(event, events.ModelInput) and "coin 1" in event.text else None


def supply(run_id, missing):
    return [Supplied(n=len(missing))] if Supplied in missing else []


def trace(agent, effects, seed, with_memory):
    effects.clear()
    rt, _ = empty_runtime("path", concurrency=1 + seed % 4, listeners=(veto,), on_stuck=supply)
    if with_memory:
        stock(rt, random.Random(seed))
    goal = rt.route("finish it", [agent]).goal if seed % 3 == 0 else None
    run = rt.run(agent, BASES[0](n=seed), by=OWNER, thread="t", goal=goal)
    while run.status is Status.WAITING:
        [request] = rt.pending()
        if request.kind == "value":
            rt.send(run.id, {"n": 1}, by=OWNER, request=request.id)
        else:
            by = SECOND if request.approvals else OWNER
            rt.decide(request.id, by=by, approve=not request.memories and roll(request.step, {}) % 3 > 0)
        run = rt.resume(agent, run.id)
    return run, list(effects), any(grant.memories for grant in rt.why(run.id).grants)


def holds(seed):
    agent = generated(seed, effects := [])
    (bare, bare_effects, _), (full, full_effects, granted) = (
        trace(agent, effects, seed, m) for m in (False, True)
    )
    reached["histories for Path"] += 1
    if granted:
        return
    # A fan-out is one step, which the steps before and after it stand for.
    ways = [
        ([name for name in run.actions if not name.endswith("_each")], run.status) for run in (bare, full)
    ]
    (shorter, status), (longer, _) = sorted(ways, key=lambda way: len(way[0]))
    prefix, whole = longer[: len(shorter)] == shorter, shorter == longer or status is not Status.DONE
    require(prefix and whole, f"the actions differ for seed {seed}: {bare.actions} and {full.actions}")
    pairs = list(zip(bare_effects, full_effects, strict=False))
    require(all(a == b for a, b in pairs), f"the effects differ for seed {seed}: {pairs}")
    reached["histories that compared effects"] += bool(pairs)
