"""What a rerun keeps of earlier runs, and when it may not be made at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .. import gate
from ..actions import Graph
from ..board import Authority, Entry, InputError
from ..gate import Who
from ..memory._prohibitions import ban_in
from ..memory._rows import View
from ..memory._rules import RuleFloor, rules_among
from ..runtime._earlier_steps import Keeping, grants_of, misfit, undone
from ..runtime.journal import Effect, Span, State, read_state, rows, spans
from ..store import Tx, Where, requests, runs


@dataclass
class Earlier:
    """One of the runs that a rerun is made from."""

    tx: Tx
    id: str
    root_id: str
    scope: str
    steps: list[Span] = field(init=False)
    state: State = field(init=False)

    def __post_init__(self) -> None:
        self.state = read_state(self.tx, self.id)
        self.steps = spans(self.state)

    def children(self, span: Span) -> dict[int, "Earlier"]:
        return {item: Earlier(self.tx, id, self.root_id, self.scope) for item, id in span.children.items()}

    def tries_at(self, span: Span) -> dict[int, list["Earlier"]]:
        """By item, each child whose result the step does not hold, and then the earlier tries that it went on from."""
        keeps = self.state.start.keeps if span.all(rows.Carried) else None
        latest = {int(item): kept["source"] for item, kept in (keeps["children"] if keeps else {}).items()}
        held = {row.item for row in span.all(rows.Item) if not row.skipped}
        held |= {row.item for row in span.all(rows.ToolResult) if not row.answers}
        found: dict[int, list[Earlier]] = {}
        for item, id in (latest | span.children).items():
            while id and item not in held:
                root = runs.root_of(self.tx, runs.find(self.tx, id))
                found.setdefault(item, []).append(child := Earlier(self.tx, id, root.id, self.scope))
                id = (child.state.start.keeps or {}).get("source", "")
        return found

    def has_acted(self, span: Span) -> bool:
        if isinstance(span.end, rows.Kept):
            return span.end.effect
        if any(child.has_acted(step) for child in self.children(span).values() for step in child.steps):
            return True
        if any(row.kept_effect for row in span.all(rows.ToolResult)):
            return True
        if span.all(rows.Carried) and self.state.start.keeps and self.state.start.keeps["has_acted"]:
            return True
        return span.node in self._acted

    def is_accounted_for(self, span: Span) -> bool:
        """False if a person has said, once the run was stopped, that an effect happened whose result it lacks."""
        if not all(
            child.is_accounted_for(step) for child in self.children(span).values() for step in child.steps
        ):
            return False
        return all(effect.performed for effect in self._effects if effect.began.node == span.node)

    def ancestors(self, span: Span) -> list[Span]:
        """The steps that it was made from, itself last."""
        nodes = {span.node}
        todo = list(span.inputs.values())
        seen = set[Entry]()
        for entry in todo:
            nodes.add(entry.node)
            todo += set(entry.parents) - seen
            seen.update(entry.parents)
        earlier = self.steps[: self.steps.index(span)]
        return [one for one in earlier if one.node in nodes and isinstance(one.end, rows.Done)] + [span]

    @cached_property
    def _acted(self) -> set[str]:
        return {effect.began.node for effect in self._effects}

    @cached_property
    def _effects(self) -> list[Effect]:
        """Without those of which a person has said, once the run was stopped, that they did not happen."""
        asked = requests.among(self.tx, requests.of_runs(self.tx, [self.root_id]))
        did_not_happen = {
            gate.terms_of(one).effect
            for one in asked
            if one.kind == "outcome"
            and one.answer
            and not one.answer["happened"]
            and one.id not in self._journalled
        }
        return [one for one in self.state.effects.values() if one.performed or one.key not in did_not_happen]

    @cached_property
    def _journalled(self) -> set[str]:
        """A step may have tried again after these, so their answers say nothing of its last attempt."""
        taken = {(row.node, row.item) for row in self.state.rows if isinstance(row, rows.Answered)}
        return {
            row.request
            for row in self.state.rows
            if isinstance(row, rows.Asked) and (row.node, row.item) in taken
        }


def keeping(graph: Graph, family: Sequence[Earlier], from_step: str | None, repeat_effects: bool) -> Keeping:
    """`family` starts with the run that is rerun. Raises `InputError` if an effect would be repeated."""
    source = family[0]
    name, _, inner = (
        from_step.partition("/") if from_step and from_step not in graph.specs else (from_step, "", "")
    )
    start = _starting_point(source, name)
    if start and inner and (child := source.children(start).get(0)):
        _starting_point(child, inner.partition("/")[0])
    before = source.steps[: source.steps.index(start)] if start else source.steps
    results = {span.origin: span for span in before if isinstance(span.end, rows.Done)}
    redone = start.step if start else None
    resumable = start and (
        inner or not isinstance(start.end, rows.Done) or getattr(start.end, "repeats", None) is not None
    )
    progress = [(source, start)] if start and resumable else []
    effects: dict[str, Span] = {}
    waived = list((source.state.start.keeps or {}).get("waived", ()))
    carried = {row.origin for run in family for row in run.state.rows if isinstance(row, rows.Carried)}
    for run in family:
        for span in filter(run.has_acted, run.steps):
            whole = isinstance(span.end, rows.Done) and not (span is start and resumable)
            if span.origin in effects or span.origin in waived or span.node in carried:
                continue
            remade = [
                one for one in run.ancestors(span)[:-1] if one.step == redone and one.origin not in results
            ]
            if whole and span is start:
                reason: str | None = "it is the step to run again"
            elif remade:
                reason = f"it was made from the result of {redone}, which is to run again"
            else:
                reason = _unkeepable(graph, run, span, whole)
            if reason and not repeat_effects:
                if remade or span is start:
                    other = "Rerun from a later step, if there is one"
                else:
                    other = "Finish the work in another way"
                raise InputError(
                    f"{span.step} performed an effect in {run.id}, and a rerun cannot keep it: {reason}. {other}, "
                    "or pass repeat_effects=True to let the effect happen again."
                )
            if reason:
                waived.append(span.origin)
            else:
                made_from = run.ancestors(span)[: None if whole else -1]
                results |= {one.origin: one for one in made_from if one.origin not in results}
                if whole:
                    effects |= {span.origin: span}
                progress += [] if whole else [(run, span)]
    finished = {span.step for span in effects.values() if span.origin not in {one.origin for one in before}}
    progress = [
        (run, span) for run, span in progress if span.step not in finished and span.origin not in waived
    ]
    acted = {span.origin for run in family for span in run.steps if run.has_acted(span)}
    kept = Keeping(
        source.id,
        [span.node for origin, span in results.items() if origin in effects or origin not in acted],
        [span.node for origin, span in results.items() if origin in effects],
        waived=waived,
    )
    return _going_on(graph, kept, progress, inner or None, repeat_effects)


def _starting_point(source: Earlier, name: str | None) -> Span | None:
    if name is None:
        unfinished = [span for span in source.steps if not isinstance(span.end, rows.Done)]
        if failed := [span for span in unfinished if isinstance(span.end, rows.Failed)]:
            return failed[-1]
        if unfinished and unfinished[-1] is source.steps[-1]:
            return unfinished[-1]
        return None
    if not (named := [span for span in source.steps if span.step == name]):
        ran = ", ".join(dict.fromkeys(span.step for span in source.steps)) or "none"
        raise InputError(f"{source.id} has no step {name!r}. Its steps were: {ran}.")
    return next((span for span in named if isinstance(span.end, rows.Failed)), named[0])


def _going_on(
    graph: Graph,
    kept: Keeping,
    progress: Sequence[tuple[Earlier, Span]],
    inner: str | None,
    repeat_effects: bool,
) -> Keeping:
    """Of several tries at a step, the last rerun's holds all that the earlier ones did."""
    acting = [(run, span) for run, span in progress if run.has_acted(span)]
    if len({span.step for _, span in acting}) > 1 and not repeat_effects:
        raise InputError(
            f"{' and '.join(dict.fromkeys(span.step for _, span in acting))} were each left part done, and a rerun "
            "can go on with only one. Pass repeat_effects=True if their effects may happen again."
        )
    if not progress:
        return kept
    run, span = max(acting or progress, key=lambda one: _place(one[0]))
    if inner and not (span.step in graph.children and span.children and not graph.specs[span.step].each):
        raise InputError(
            f"{span.step} is no delegate with a single run, so it has no step {inner!r}. Name {span.step} itself."
        )
    children = {}
    for item, tries in run.tries_at(span).items():
        if child := _agent_for(graph, tries[0]):
            children[str(item)] = vars(keeping(child, tries, inner, repeat_effects))
        elif any(one.has_acted(step) for one in tries for step in one.steps) and not repeat_effects:
            raise InputError(
                f"{tries[0].id} performed an effect, and {span.step} no longer runs its agent. "
                "Restore that, or pass repeat_effects=True to let the effect happen again."
            )
    return replace(kept, unfinished=span.node, has_acted=bool(acting), children=children)


def _agent_for(graph: Graph, child: Earlier) -> Graph | None:
    parent = read_state(child.tx, runs.find(child.tx, child.id).parent or "")
    return graph.children.get(parent.children.by_id[child.id].name)


def _place(run: Earlier) -> int:
    return runs.family(run.tx, run.root_id).index(run.root_id)


def _unkeepable(graph: Graph, run: Earlier, span: Span, whole: bool) -> str | None:
    if not run.is_accounted_for(span):
        return "its result was never recorded"
    if (spec := graph.specs.get(span.step)) is None:
        return f'the agent no longer has that step; if it was renamed, declare it with name="{span.step}"'
    view = View(run.scope, run.root_id)
    if reason := undone(run.tx, run.state, span):
        return reason
    if dead := gate.dead_grants(run.tx, grants_of(run.state, span), view):
        return f"it stood on {dead[0]}, which has ended"
    if whole:
        return misfit(graph, spec, span)
    same = all(row.signature == spec.signature for row in span.all(rows.Opened))
    return None if same else "the step's signature has changed"


def objections_to_kept(
    family: Sequence[Earlier], kept: Keeping, objections: Mapping[str, Who | None]
) -> dict[str, Who | None]:
    """By step, the kept effects whose own calls, or the promotions behind them, today's gate would not let through."""
    by_node = {span.node: (run, span) for run in family for span in run.steps}
    found: dict[str, Who | None] = {}
    for node in (*kept.effects, *([kept.unfinished] if kept.unfinished and kept.has_acted else [])):
        tries = [by_node[by_node[node][1].origin]]
        for run, span in tries:
            tries += [by_node[row.origin] for row in span.all(rows.Carried) if row.origin in by_node]
            used = grants_of(run.state, span)
            gates = [
                span,
                *(one for one in run.steps if isinstance(one.end, rows.Promoted) and one.end.grant in used),
            ]
            against = [objections[one.node] for one in gates if one.node in objections]
            if against or _is_now_prohibited(run, span):
                found[span.step] = against[0] if against and all(against) else None
    return found


def _is_now_prohibited(run: Earlier, span: Span) -> bool:
    rules = rules_among(
        run.tx, run.scope, Where(prohibitions=True, min_giver=int(Authority.MEMBER)), RuleFloor()
    )
    bans = [ban for rule in rules if (ban := ban_in(rule.row))]
    taken = {fact: entry.value for fact, entry in span.inputs.items()}
    inside = (
        _is_now_prohibited(child, step) for child in run.children(span).values() for step in child.steps
    )
    return any(inside) or any(
        ban.names(row.step) and ban.covers(row.content or taken)
        for row in span.all(rows.Began)
        for ban in bans
    )
