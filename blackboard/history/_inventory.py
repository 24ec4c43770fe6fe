"""Every way in which retained state can reach an agent's behaviour."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..actions import EFFECT_FLOOR, PLAN_FLOOR, Graph, GuardSpec, Kind, Param, PromotionSpec, Spec, StepSpec
from ..board import Authority, Conversation, Filters, is_model
from ..memory._kinds import Skill
from ..memory._reader import count_by_authority
from ..store import Tx, audit, grants, vectors

_ENDS = "its expiry, or the revocation, supersession or erasure of it or its evidence"


@dataclass(frozen=True)
class Use:
    stored: str
    form: str
    lineage: str
    consumer: str
    channel: str
    force: str
    review: str
    invalidated_by: str
    flag: str | None = None


def inventory(tx: Tx, graph: Graph, scope: str | None) -> list[Use]:
    found = [use for spec in graph.specs.values() for use in _of_step(tx, graph, spec, scope)]
    if n := vectors.count(tx):
        stored = f"vectors ({n})"
        lineage = "computed from each record's text"
        review = "probe: search for what should and should not rank"
        ends = "erasing the record, or another embedder"
        found.append(Use(stored, "parametric", lineage, "search", "ranking", "advice", review, ends))
    if exports := [json.loads(event.facts)["weakest"] for event in audit.about(tx, ["export"])]:
        weak = any(least is not None and least < Authority.MEMBER for least in exports)
        flag = "it holds words that no member stands behind" if weak else None
        stored = f"files outside the database ({len(exports)} exports)"
        lineage = "copies of the records live at the time"
        ends = "nothing: revocation and erasure do not reach a copy"
        found.append(
            Use(
                stored,
                "natural language",
                lineage,
                "whatever reads them",
                "export",
                "learning input",
                "read",
                ends,
                flag,
            )
        )
    return found


def _of_step(tx: Tx, graph: Graph, spec: StepSpec, scope: str | None) -> Iterator[Use]:
    for param in spec.params:
        if param.kind in (Kind.ADVICE, Kind.RECALL):
            yield _advice(tx, graph, spec, param, scope)
        elif param.kind is Kind.CANDIDATE and isinstance(spec, PromotionSpec):
            yield from _promotion(tx, graph, spec, param, scope)
        elif param.cls is Conversation:
            lineage = "the requesting person's own turns"
            ends = "revoking or erasing a turn"
            yield Use(
                "records: thread turns",
                "natural language",
                lineage,
                spec.name,
                "run input",
                "instruction",
                "read",
                ends,
            )
    for tool in spec.tools:
        for param in tool.advice:
            yield replace(_advice(tx, graph, spec, param, scope), consumer=f"{spec.name}/{tool.name}")
    for guarded in (spec, *spec.tools) if spec.name in graph.advised else ():
        yield from (_guard(guard, guarded, spec) for guard in guarded.guards)
    for child in filter(None, (graph.children.get(one.name) for one in (spec, *spec.tools))):
        for inner in child.specs.values():
            yield from _of_step(tx, child, inner, scope)


def _guard(guard: GuardSpec, guarded: Spec, step: StepSpec) -> Use:
    floor = guarded.floor
    if floor is None:
        floor = Authority.UNTRUSTED
    flag = (
        "advice that no member or agent stands behind can choose its calls"
        if floor < Authority.AGENT
        else None
    )
    lineage = f"advice of {floor.name} authority or more"
    channel = f"chooses the calls that {guard.name} allows"
    stored = f"advice behind {step.name}"
    review = "test: try_guard"
    return Use(stored, "natural language", lineage, guarded.name, channel, "advice", review, _ENDS, flag)


def _held(tx: Tx, filters: Filters, scope: str | None) -> tuple[str, dict[Authority, int]]:
    counts = count_by_authority(tx, filters, scope)
    return ", ".join(f"{n} {authority.name}" for authority, n in counts.items()) or "none stored", counts


def _advice(tx: Tx, graph: Graph, spec: StepSpec, param: Param, scope: str | None) -> Use:
    pushed = param.kind is Kind.ADVICE
    held, counts = _held(tx, {"type": param.cls} if pushed else {}, scope)
    weak = sum(n for authority, n in counts.items() if authority < Authority.MEMBER)
    force = "instruction" if is_model(param.cls, Skill) else "advice"
    flag = None
    if weak and force == "instruction":
        flag = f"{weak} skills that no member stands behind are read as instructions"
    elif weak and (effects := _worded_effects(graph, spec)):
        flag = f"{weak} records that no member stands behind can word the effect {effects[0]}"
    stored = f"records: {param.cls.__name__ if pushed else 'all that the scope sees'}"
    channel = f"{'pushed as' if pushed else 'pulled through'} {param.name}"
    return Use(
        stored, "natural language", f"observations ({held})", spec.name, channel, force, "read", _ENDS, flag
    )


def _worded_effects(graph: Graph, start: StepSpec) -> list[str]:
    reached = [start]
    for spec in reached:
        takers = (s for fact in sorted(spec.makes) if not spec.gated for s in graph.consumers.get(fact, ()))
        reached += [s for s in dict.fromkeys(takers) if s not in reached and s.name in graph.advised]
    return [spec.name for spec in reached if spec.effect and not (spec.confirm or spec.guards)]


def _promotion(tx: Tx, graph: Graph, spec: PromotionSpec, param: Param, scope: str | None) -> Iterator[Use]:
    held, _ = _held(tx, {"type": param.cls}, scope)
    floor = graph.floor(spec)
    usual = EFFECT_FLOOR if spec.name in graph.before_effects else PLAN_FLOOR
    flag = None
    if floor[0] < usual[0] or floor[1] < usual[1]:
        flag = f"its floor, {floor[0].name} and {floor[1]:g}, is under the usual {usual[0].name} and {usual[1]:g}"
    granted = spec.outcomes[0][0].slot
    review = "test: try_promotion"
    yield Use(
        f"records: {param.cls.__name__}",
        "symbolic",
        f"observations ({held})",
        spec.name,
        f"promoted to {granted}",
        "enforcement",
        review,
        _ENDS,
        flag,
    )
    if n := grants.count_standing(tx, spec.name):
        ends = "its ttl, or revoking it or its memory"
        yield Use(
            f"grants ({n} standing)",
            "symbolic",
            "a memory and a person's yes",
            spec.name,
            "spares asking again",
            "enforcement",
            "read: why",
            ends,
        )
