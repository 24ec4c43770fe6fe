"""Run today's code against a recording, in a database of its own, and say where it parts from the run."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from .. import gate
from ..actions import ActionSpec, Graph
from ..board import Authority, Entry, InputError, Principal, digest, printable, same_value
from ..memory._writer import Writer
from ..runtime._decisions import decide
from ..runtime._earlier_steps import same_entry
from ..runtime._host import Host
from ..runtime._outcomes import Status
from ..runtime._session import resume
from ..runtime.drivers import Driver, Leases, blocking
from ..runtime.journal import Journal, rows, spans
from ..store import EVERYWHERE, Database, requests, runs
from ..store.batches import Batches
from ._format import RecordedAnswer, Recording
from ._player import Player, shown
from ._recorded_models import NoAnswer, diff
from ._run import Run, state_of


@dataclass(frozen=True)
class Replay:
    """What today's code did with a recorded run. `print` it for an account in words.

    Attributes:
        same: It took the same steps, asked the same questions, and made the same result.
        actions: Those that it took, with the one at which it stopped.
        diverged_at: The first step at which it went otherwise, or None.
        reason: How it went otherwise there.
        diff: For a changed prompt, argument or result, the lines that differ.
        skipped: It could not be compared, since what it needed was erased or never recorded. `same` is then False.
    """

    same: bool
    actions: list[str]
    diverged_at: str | None = None
    reason: str = ""
    diff: str = ""
    skipped: bool = False

    def __str__(self) -> str:
        took = f"Actions: {', '.join(self.actions) or 'none'}."
        if self.same:
            return printable(f"The replay is the same as the run. {took}")
        where = f" at {self.diverged_at}" if self.diverged_at else ""
        lines = [
            f"The replay {'was skipped' if self.skipped else 'diverged'}{where}: {self.reason}.",
            self.diff,
            took,
        ]
        return printable("\n".join(filter(None, lines)))


class _People:
    """Give the recorded answers, through the same checks as any others."""

    def __init__(self, host: Host, answers: list[RecordedAnswer]) -> None:
        self._db = host.db
        self._host = host
        self._left = list(answers)

    def answer(self, id: str) -> NoAnswer | None:
        with self._db.read() as tx:
            asked = requests.find(tx, id)
        terms = gate.terms_of(asked)
        same_step = [one for one in self._left if (one.kind, one.step) == (asked.kind, asked.step)]
        found = next((one for one in same_step if _answers(one, asked.content, terms)), None)
        if found is None or found.state == "open":
            before = same_step[0].about if same_step else None
            now = asked.content.get("value", asked.content.get("arguments", asked.content.get("question")))
            if not found and any(one.about is None for one in same_step):
                return NoAnswer(
                    "the release that ran it did not keep what was first proposed", unrecorded=True
                )
            if found or not same_step:
                return NoAnswer("it asks a person something that nobody answered in the run")
            return NoAnswer(
                "what it asks a person, or whom, has changed", diff(_text(before), _text(now)), changed=True
            )
        if found.who is not None:
            self._left.remove(found)
        people = [Principal(name, Authority.OWNER, filter(None, [terms.role])) for name in found.people]
        if found.state == "expired" or found.kind == "value":
            with self._db.write(EVERYWHERE) as tx:
                if found.state == "expired":
                    gate.close(tx, id, "expired")
                else:
                    gate.answer(tx, id, people[0], "value", found.given)
            return None
        approve = found.state == "approved"
        for n, by in enumerate(people[: terms.quorum] if approve else people[-1:]):
            value = found.given if n == 0 else None
            id = decide(self._host, id, by, approve, found.reason, value, agent=None, once=True)
        with self._db.read() as tx:
            if requests.find(tx, id).state == "open":
                return NoAnswer("it needs more approvals than were given")
        return None


def _answers(one: RecordedAnswer, content: dict[str, Any], terms: gate.Terms) -> bool:
    if one.who and (one.who[0], one.who[2]) != (terms.role, terms.quorum):
        return False
    if one.kind == "promotion":
        candidate = (terms.proposal or {}).get("candidate")
        return one.memory in (None, candidate) and bool(one.about) and same_value(one.about, content["value"])
    return digest(one.about) == digest(content.get("arguments" if one.kind == "confirm" else "question"))


def _text(about: Any) -> str:
    if isinstance(about, str):
        return about
    return shown(about if about and "homes" in about else {"type": "arguments", "data": about})


def replay(
    host: Host,
    graph: Graph,
    recording: Recording | None,
    without: Collection[str],
    recorded: Sequence[str],
    source: Database | None,
) -> Replay:
    if recording is None:
        return Replay(False, [], reason="some of the run's content was erased or purged", skipped=True)
    known = set(_names(graph))
    if (
        unknown := [recorded]
        if isinstance(recorded, str)
        else [name for name in recorded if name not in known]
    ):
        raise InputError(
            f"recorded= takes a list of names of actions and tools, and {unknown[0]!r} is no such list or name. "
            f"Choose from {', '.join(sorted(known))}."
        )
    player = Player(recording, without, recorded, source, host.world.services)
    try:
        return _compared(
            graph, recording, _played(_scratch(host, graph, player), graph, recording, player), player
        )
    finally:
        player.db.close()


def _names(graph: Graph) -> Iterator[str]:
    """Of the steps and tools whose results can stand in for them."""
    for spec in graph.specs.values():
        yield from (tool.name for tool in spec.tools)
        if isinstance(spec, ActionSpec) and not (spec.loop or spec.refine or spec.waits):
            yield spec.name
    for child in graph.children.values():
        yield from _names(child)


def _scratch(host: Host, graph: Graph, player: Player) -> Host:
    db = player.db
    return replace(
        host,
        db=db,
        writer=Writer(db, player.search.policies),
        world=player,
        listeners=(),
        concurrency=1,
        on_stuck=None,
        leases=Leases(db),
        batches=Batches(db),
        graphs={graph.name: graph},
        driving=set(),
        known={},
    )


def _played(host: Host, graph: Graph, recording: Recording, player: Player) -> Run[Any]:
    budget = {"steps": recording.most_steps, "seconds": 3600, "tokens": None, "dollars": None}
    first: list[rows.Row] = [
        rows.Started(goal=recording.goal, budget=budget, episode=False, content=recording.started_by)
    ]
    first += [
        rows.Input(slot=one["slot"], facts=one["facts"], sources=one.get("sources", ()), content=one["value"])
        for one in recording.inputs
    ]
    columns: dict[str, Any] = {"agent": graph.name, "scope": recording.scope, "purge": False, "parent": None}
    with host.db.write(None) as tx:
        columns |= runs.next_in_thread(tx, recording.started_by.get("thread"))
        Journal.create(tx, host.db, recording.run_id, first, held=False, **columns)
    people = _People(host, recording.answers)
    while True:
        player.driver = driver = Driver()
        run = Run(blocking(driver, resume(host, graph, recording.run_id, driver)))
        if run.status is not Status.WAITING or player.stopped:
            return run
        with host.db.read() as tx:
            asked = requests.still_open(tx)
        if not asked:
            # It sleeps where the run does.
            return run
        if missing := people.answer(asked[0].id):
            player.note(missing)
            return run


def _compared(graph: Graph, recording: Recording, run: Run[Any], player: Player) -> Replay:
    def is_action(name: str) -> bool:
        return name not in graph.specs or graph.specs[name].role != "promotion"

    own = [step for step in recording.steps if step.agent == recording.agent and not step.promotion]
    before: list[tuple[str, str]] = [
        (step.name, step.outcome) for step in own if is_action(step.name) and step.outcome != "unfinished"
    ]
    after: list[tuple[str, str]] = [
        (span.step, span.outcome) for span in spans(state_of(run)) if is_action(span.step) and span.end
    ]
    actions = list(run.actions)
    stop = player.stopped
    if stop:
        after = after[:-1] if after and after[-1][0] == player.outermost and not state_of(run).open else after
        actions += [] if actions[-1:] == [player.outermost] else [player.outermost]
    # Where the run had only got so far, what comes after that is no difference.
    caught_up = not recording.ended and after[: len(before)] == before
    waited_at = [step.name for step in recording.steps if step.outcome == "unfinished"]
    if caught_up and waited_at and (len(after) > len(before) or player.outermost != waited_at[0]):
        # It was waiting there, so to go on without asking is to go another way.
        caught_up = recording.status != "waiting"
    if caught_up and not (stop and stop[1].changed):
        return Replay(True, recording.actions)
    if recording.is_a_rerun and sorted(after) == sorted(before):
        before = after
    for was, now in zip_longest(before, after):
        if was != now and (now or not stop):
            name = (now or was)[0]
            if now and now is after[-1] and now[1] != "done" and not stop:
                actions.append(name)
            cause = _first_difference(recording, run)
            if now is None and cause:
                return replace(cause, reason=f"{cause.reason}, and so {name} was never reached")
            reason = _how(was, now, run) + (
                f". Before that, at {cause.diverged_at}, {cause.reason}" if cause else ""
            )
            return Replay(
                False, actions, name, reason, (stop[1].diff if stop else "") or (cause.diff if cause else "")
            )
    if stop:
        return Replay(False, actions, stop[0], stop[1].reason, stop[1].diff, stop[1].unrecorded)
    return _by_results(recording, run)


def _how(was: tuple[str, str] | None, now: tuple[str, str] | None, run: Run[Any]) -> str:
    if now is None:
        return f"it was never reached, since the replay ended {run.status.name}"
    if was is None or was[0] != now[0]:
        return f"the run {f'took {was[0]} here' if was else 'had ended by then'}"
    error = next((step.error for step in reversed(run.steps) if step.name == now[0]), None)
    return f"its outcome was {was[1]}, and is now {now[1]}{f' ({error})' if error else ''}"


def _by_results(recording: Recording, run: Run[Any]) -> Replay:
    """Only a difference that reaches the result counts. It is put down to the first step that made one."""
    state = state_of(run)
    result = state.result if run.status is Status.DONE else []
    same = len(result) == len(recording.result) and all(map(_is_same, recording.result, result))
    if same and (recording.is_a_rerun or run.actions == recording.actions):
        return Replay(True, run.actions)
    last = run.actions[-1] if run.actions else None
    return _first_difference(recording, run) or Replay(False, run.actions, last, "it made another result")


def _first_difference(recording: Recording, run: Run[Any]) -> Replay | None:
    """The first step that made something else than it did, or the first promotion that now grants nothing."""
    done = [step for step in recording.steps if step.agent == recording.agent and step.outcome == "done"]
    for span in spans(state_of(run)):
        if not (step := next((one for one in done if one.name == span.step), None)):
            continue
        done = [one for one in done if one is not step]
        if step.promotion and isinstance(span.end, rows.Refused):
            why = next((row.content for row in reversed(span.all(rows.Judged))), "no memory reached its rule")
            return Replay(False, run.actions, span.step, f"it now grants nothing{why and f' ({why})'}")
        for entry in span.outputs:
            if not _is_same(before := step.outputs.get(entry.slot), entry):
                changed = diff(shown(before or [*step.outputs.values()]), shown(entry.value))
                return Replay(False, run.actions, span.step, "its result has changed", changed)
    return None


def _is_same(recorded: Any, entry: Entry) -> bool:
    return same_entry(Entry(entry.slot, (), recorded), entry)
