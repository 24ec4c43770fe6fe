"""The one path that every invocation takes: the gate, the intent, the call, and any unknown outcome."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ... import gate
from ...store import Tx
from .._outcomes import Ending, Halted, NotStarted, Status, Waiting
from ..drivers import Skipped, Task
from ..journal import OutcomeQuestion, ask_about_outcome, rows
from ._admission import needs_gate, pass_gate
from ._interface import StepRuntime, waiting_for
from ._invocation import GRANT_ENDED, Barred, Errored, GivenUp, Happened, Invocation, Outcome, Parked, Unknown

Taker: TypeAlias = Callable[[Any, Outcome], Waiting[bool]]
"""Records what became of an invocation. It returns False if no more are to be started."""
NEVER_RECORDED = Unknown(
    "its result was never recorded. If its process is only frozen, end that first, since it may still act."
)


def invoke(rt: StepRuntime, invocation: Invocation) -> Waiting[Outcome]:
    """Never gives `Unknown`: a person is asked, and the run is `Parked`."""
    outcome = take_word(rt, invocation)
    if outcome is None:
        outcome = yield from admit(rt, invocation)
    if outcome is None:
        outcome = yield from invocation.perform()
    if isinstance(outcome, Errored) and isinstance(outcome.error, Skipped):
        raise outcome.error
    if isinstance(outcome, Unknown):
        return Parked(ask_what_happened(rt, invocation, outcome))
    return outcome


def invoke_all(
    rt: StepRuntime, invocations: Iterable[Invocation], take: Taker, at_once: int
) -> Waiting[Ending | None]:
    """Invoke several at a time. Once one stops the step, no more start, and those under way are still recorded."""
    todo = iter(invocations)
    running: dict[Task, Invocation] = {}
    left_over: list[tuple[Invocation, Outcome]] = []
    going = True
    while going or running:
        finished = next((task for task in running if task.finished), None)
        outcome: Outcome | None = None
        if finished:
            invocation = running.pop(finished)
            outcome = invocation.outcome_of(finished)
        elif not going or len(running) == at_once:
            yield from rt.tasks.wait(lambda: any(task.finished for task in running))
        elif following := next(todo, None):
            invocation = following
            outcome = yield from admit(rt, invocation)
            if outcome is None:
                running[invocation.start()] = invocation
        else:
            going = False
        if outcome and _stops_the_step(outcome):
            left_over.append((invocation, outcome))
            # A child that waits holds up no other call.
            waits = isinstance(outcome, Parked) and outcome.ending.status is Status.WAITING
            going = going and waits and finished is not None and at_once > 1
        elif outcome and not (yield from take(invocation, outcome)):
            going = False
    return wait_on(rt, left_over)


def _stops_the_step(outcome: Outcome) -> bool:
    return isinstance(outcome, Parked | Unknown) or (
        isinstance(outcome, Errored) and isinstance(outcome.error, Skipped)
    )


def wait_on(rt: StepRuntime, outcomes: Sequence[tuple[Invocation, Outcome]]) -> Ending | None:
    """Ask at once about each outcome that is unknown. Returns what the run then waits for, if anything."""
    if any(isinstance(outcome, Errored) for _, outcome in outcomes):
        raise Skipped
    endings = []
    for invocation, outcome in sorted(outcomes, key=lambda pair: pair[0].item):
        if isinstance(outcome, Unknown):
            endings.append(ask_what_happened(rt, invocation, outcome))
        elif isinstance(outcome, Parked):
            endings.append(outcome.ending)
    return min(
        endings, key=lambda one: (one.status is Status.WAITING, one.status is Status.RUNNING), default=None
    )


def admit(rt: StepRuntime, invocation: Invocation) -> Waiting[Outcome | None]:
    """Check the call and put it before the gate. Returns None if it may start, with an effect's intent on record."""
    is_a_retry = invocation.may_have_happened
    try:
        outcome: Outcome | None = invocation.prepare()
        if outcome is None and not invocation.is_under_way and needs_gate(rt, invocation):
            outcome = yield from pass_gate(rt, invocation)
        elif outcome is None:
            yield from invocation.record_intent()
    except NotStarted as error:
        return GRANT_ENDED if is_a_retry else Errored(error)
    except Skipped as error:
        return Errored(error)
    except Halted:
        if not any(task.must_end for task in rt.tasks.in_flight):
            raise
        # Someone has stopped the run. It ends once the effects in flight are recorded.
        rt.tasks.closing = True
        return Errored(Skipped())
    if is_a_retry and isinstance(outcome, Barred):
        return Unknown(f"it may not be tried again: {outcome.reason}")
    return outcome


def take_word(rt: StepRuntime, invocation: Invocation) -> Outcome | None:
    """What a person has said of an earlier attempt whose outcome is unknown. None if the call may be tried."""
    if not invocation.may_have_happened:
        return None
    call = invocation.call
    asked = rt.state.current.outcome_requests.get(invocation.item)
    if asked is None:
        return None if call.spec.idempotent else NEVER_RECORDED
    answer = rt.recorder.answer_to(asked)
    if answer.role != call.spec.confirm:
        return Unknown("another role must now say")
    if answer.state == "open":
        return Parked(waiting_for(asked.step, "word of its outcome", answer.request))
    if answer.state != "answered":
        return Unknown("the earlier request was withdrawn")
    if answer.given["happened"]:
        return Happened(answer.given)
    if not answer.given["retry"]:
        return GivenUp()
    rt.journal.append(rows.Answered(node=call.node, item=invocation.item))
    return None


def ask_what_happened(rt: StepRuntime, invocation: Invocation, unknown: Unknown) -> Ending:
    call = invocation.call
    item = invocation.item
    began = rt.state.effects[call.node, item].began
    question = OutcomeQuestion(began, unknown.cause, call.spec.confirm, call.spec.expects)
    # A tool's arguments are on record with its intent. An action's are on the board.
    if not call.within:
        arguments = invocation.arguments()
        question = replace(question, arguments=arguments.data, shown=arguments.shown)

    def ask(tx: Tx) -> str:
        if earlier := rt.state.current.outcome_requests.get(item):
            gate.close(tx, earlier.request, "withdrawn")
        id = ask_about_outcome(tx, rt.run_id, question, rt.recorder.sources(call))
        elapsed = round(rt.meter.elapsed, 3)
        rt.journal.add(
            rows.Asked(
                node=call.node, step=began.step, request=id, kind="outcome", item=item, elapsed=elapsed
            )
        )
        return id

    return waiting_for(began.step, "word of its outcome", rt.recorder.transaction(call, ask))
