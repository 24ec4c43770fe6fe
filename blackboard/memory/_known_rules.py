"""Which memories are rules, going by the agents that have run, and how each of them stands."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from ..board import Authority, Record, Remembered, named
from ..store import PROHIBITION, Tx, Where, known_agents, records
from ..store.records import StoredRecord
from ._prohibitions import Ban, ban_in
from ._rows import giver_of, record_of
from ._rules import Rule, RuleFloor, rule_of

UNREADABLE = "its class is no longer one that its guard reads"


@dataclass(frozen=True)
class RuleKind:
    """A class whose memories one guard of one tool takes as a set."""

    tool: str
    guard: str
    type: str
    fields: Sequence[str]
    floor: RuleFloor


@dataclass(frozen=True)
class KnownAgent:
    tools: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By the name of each tool and effect, the names of its parameters and of the fields inside them."""
    kinds: Sequence[RuleKind] = ()
    reads: Sequence[str] = ()
    """The names of all its `Remembered` classes."""
    unreadable: Sequence[RuleKind] = ()
    """Kinds of rule that its guards would heed, if they could still read them."""


def _known(tx: Tx) -> dict[str, KnownAgent]:
    def kinds(stored: Sequence[Sequence[Any]]) -> list[RuleKind]:
        return [
            RuleKind(tool, guard, type, fields, RuleFloor(*floor))
            for tool, guard, type, fields, floor in stored
        ]

    return {
        name: KnownAgent(tools, kinds(own), reads, kinds(unreadable))
        for name, (tools, own, reads, unreadable) in known_agents.read(tx).items()
    }


def register(tx: Tx, name: str, agent: KnownAgent) -> KnownAgent:
    """Note what an agent is like today. Returns it with the kinds of rule that it can no longer read."""
    known = _known(tx)
    before = known.get(name, KnownAgent())
    lost = {(kind.tool, kind.type): kind for kind in _lost(tx, agent, before, list(known.values()))}
    agent = replace(agent, unreadable=list(lost.values()))
    known_agents.put(tx, name, astuple(agent))
    return agent


def _lost(
    tx: Tx, agent: KnownAgent, before: KnownAgent, everyone: Sequence[KnownAgent]
) -> Iterator[RuleKind]:
    heeded = {(kind.tool, kind.type) for kind in agent.kinds}
    for old in (*before.kinds, *before.unreadable):
        guards = {kind.guard for kind in agent.kinds if kind.tool == old.tool}
        # To remove a guard is deliberate. To keep it, with a class that has another name, is not.
        kept = old.guard in guards or (guards and not named(old.type, [Remembered]))
        if kept and (old.tool, old.type) not in heeded:
            yield old
    if not agent.kinds:
        return
    # The class may have been renamed before any run met it. Its fields then give it away.
    read = {name for one in (agent, *everyone) for name in one.reads}
    for name in set(records.types_given(tx, Authority.MEMBER)) - read:
        sample = records.find(tx, {"type": name, "listed": True}, order="newest", limit=1)
        if sample and not named(name, [Remembered]):
            fields = sorted(json.loads(sample[0].value or "")["data"])
            yield from (
                replace(kind, type=name) for kind in agent.kinds if fields[1:] and list(kind.fields) == fields
            )


def is_a_rule(tx: Tx, row: StoredRecord) -> bool:
    return row.role == PROHIBITION or any(
        kind.type == row.type for one in _known(tx).values() for kind in one.kinds
    )


def why_idle(tx: Tx, bans: Sequence[Ban]) -> list[str | None]:
    """For each prohibition, why it can match no call of any agent that has run. None if it can."""
    tools = [pair for agent in _known(tx).values() for pair in agent.tools.items()]
    return [idle_among(tools, ban) if tools else None for ban in bans]


def idle_among(tools: Sequence[tuple[str, Sequence[str]]], ban: Ban) -> str | None:
    unknown = [ban.unknown_argument(names) for tool, names in tools if ban.names(tool)]
    if not unknown:
        return "it names no tool that any agent has"
    if all(unknown):
        return "it names an argument that its tool does not have"
    return None


def all_rules(tx: Tx, under: str | None) -> list[Record]:
    """The rules that nobody has lifted, in a scope and the narrower ones. One in doubt has the reason as its review."""
    here = Where(under=under, not_lifted=True)
    found: dict[str, Rule] = {}
    idle_rules: dict[str, str] = {}

    def note(rule: Rule | None) -> None:
        if rule and (rule.row.id not in found or rule.doubt):
            found[rule.row.id] = rule

    for row in records.find(tx, here, {"prohibitions": True}):
        note(rule_of(tx, row, row.scope, RuleFloor()))
    readable = [(rule, ban) for rule in found.values() if (ban := ban_in(rule.row))]
    for (rule, _), idle in zip(readable, why_idle(tx, [ban for _, ban in readable]), strict=True):
        if idle:
            idle_rules[rule.row.id] = idle
    for agent in _known(tx).values():
        for kind in (*agent.kinds, *agent.unreadable):
            for row in records.find(tx, here, {"type": kind.type, "min_giver": int(Authority.MEMBER)}):
                of_kind = rule_of(tx, row, row.scope, kind.floor)
                if of_kind and kind in agent.unreadable:
                    of_kind = replace(of_kind, doubt=UNREADABLE)
                note(of_kind)
    in_force = {
        (rule.row.scope, rule.row.value)
        for rule in found.values()
        if not rule.doubt and (rule.row.giver or 0) >= Authority.MEMBER
    }
    return [
        _as_a_record(rule, idle_rules.get(rule.row.id), tx.now)
        for rule in sorted(found.values(), key=lambda rule: rule.row.seq)
        if not (rule.doubt and (rule.row.scope, rule.row.value) in in_force)
    ]


def _as_a_record(rule: Rule, idle: str | None, now: float) -> Record:
    record = record_of(rule.row, now)
    if not record.speakers and (giver := giver_of(rule.row).name):
        record = replace(record, provenance=replace(record.provenance, speakers=(giver,)))
    if idle:
        return replace(record, review=f"This rule cannot be applied: {idle}")
    if rule.doubt:
        return replace(record, review=f"This rule is in doubt: {rule.doubt}")
    return record


def known_tools(tx: Tx) -> dict[str, Sequence[str]]:
    """By name, the arguments of the tools and effects of every agent that has run."""
    return {name: arguments for agent in _known(tx).values() for name, arguments in agent.tools.items()}
