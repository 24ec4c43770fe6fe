"""An effect whose outcome is unknown: ask a person what became of it, and take their word."""

from collections.abc import Mapping, Sequence

from ... import gate
from ...board import NotPerformed
from ...memory._claims import Claim
from ...store import Tx
from .._calls import Call, Result, idempotency_key
from .._outcomes import Ending, NotStarted, Waiting
from ..journal import describe_error, raised, rows
from ._functions import newly_read
from ._interface import StepRuntime
from ._shown import arguments_shown


def ask_about_outcomes(rt: StepRuntime, call: Call, causes: Mapping[int, Exception | str]) -> Ending:
    """Ask at once about every item that nobody was asked about, and again about each that has a cause here."""
    spec, current = call.spec, rt.state.current
    items = sorted(n for n in current.outcome_unknown if n in causes or n not in current.outcome_requests)
    errors = [causes[n] for n in items if n in causes]
    if error := next(
        (one for one in errors if isinstance(one, Exception) and not isinstance(one, NotStarted)), None
    ):
        rt.note_error(error)
    thrown = [cause for cause in causes.values() if isinstance(cause, Exception) and not spec.each]

    def ask(tx: Tx) -> None:
        for one in thrown:
            rt.journal.add(raised(call.node, spec.name, one))
        for item in items:
            if earlier := current.outcome_requests.get(item):
                gate.close(tx, earlier.request, "withdrawn")
            key = idempotency_key(call.node, item)
            cause = _in_words(causes.get(item, "its result was never recorded"))
            question = f"Did {spec.name} (key {key}) happen? Its outcome is unknown: {cause}"
            words = {"question": question, **arguments_shown(call, rt.graph.classes, item).content}
            rt.recorder.ask(
                tx, call, "outcome", gate.Terms(spec.confirm, expects=spec.expects), words, item=item
            )

    rt.recorder.transaction(call, ask)
    return rt.parked()


def _in_words(cause: Exception | str) -> str:
    if isinstance(cause, NotStarted):
        return "a grant behind it ended before it could be retried"
    return cause if isinstance(cause, str) else describe_error(cause)


def take_outcomes(rt: StepRuntime, call: Call) -> Waiting[Ending | None]:
    spec, current = call.spec, rt.state.current
    answers = {item: rt.recorder.answer_to(asked) for item, asked in current.outcome_requests.items()}
    again = {
        n: "the earlier request was withdrawn"
        for n, a in answers.items()
        if a.state not in ("open", "answered")
    }
    again |= {n: "another role must now say" for n, answer in answers.items() if answer.role != spec.confirm}
    if again or current.outcome_unknown - answers.keys():
        return ask_about_outcomes(rt, call, again)
    if waiting := [answer.request for answer in answers.values() if answer.state == "open"]:
        return rt.parked(waiting[0])
    for item, answer in answers.items():
        if answer.given["happened"]:
            outcome = answer.given["outcome"]
            result = Result(outcome, answer.given["values"], [out.facts for out in spec.outcomes[outcome]])
            yield from keep_item(rt, call, item, result, ()) if spec.each else rt.commit(call, result)
    missed = {item: answer.given["retry"] for item, answer in answers.items() if not answer.given["happened"]}
    given_up = NotPerformed(f"A person said that {spec.name} did not happen.")
    if not all(missed.values()) and not spec.skips_errors:
        rt.fail(call, given_up)
        return None
    for item, retry in missed.items():
        if retry:
            rt.journal.append(rows.Answered(node=call.node, item=item))
        else:
            yield from skip_item(rt, call, item, given_up)
    return None


def skip_item(rt: StepRuntime, call: Call, item: int, error: Exception) -> Waiting[None]:
    skipped = rows.Item(node=call.node, item=item, read=newly_read(call), skipped=True, content=[])
    yield from rt.journal.commit(raised(call.node, call.spec.name, error, item), skipped)


def keep_item(
    rt: StepRuntime, call: Call, item: int, result: Result, claims: Sequence[Claim]
) -> Waiting[None]:
    values = [one for value in result.values for one in (value if isinstance(value, list) else [value])]
    row = rows.Item(node=call.node, item=item, read=newly_read(call), content=values)
    yield from rt.recorder.keep(call, row, claims, even_if_stopped=call.spec.effect)
