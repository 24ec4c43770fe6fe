"""`Wait[T]`: an action that parks its run until someone sends a value."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...actions import SKIPS_A_PERSON, ActionSpec
from ...board import ANSWER, Authority, AuthorityError, Origin, StepError, Wait, seconds, stored_name
from ...gate import Terms
from ...memory._claims import Claim
from ...store import Tx, person
from .._calls import Call, Result
from .._inputs import attachments_in
from .._outcomes import Ending, Waiting
from ..journal import describe_error, rows
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime, waiting_for
from ._invocation import Invocation, Unknown
from ._invoker import ask_what_happened


def ask_for_value(
    rt: StepRuntime, call: Call[ActionSpec], wait: Wait[Any], claims: Sequence[Claim]
) -> Ending:
    assert call.spec.waits
    requester = None if wait.to else rt.principal
    terms = Terms(
        wait.to,
        int(Authority.MEMBER if wait.to or requester else Authority.UNTRUSTED),
        expects=[[stored_name(call.spec.waits.output.cls)]],
        requester=person(requester.name) if requester else None,
        or_requester=requester is not None,
    )

    def ask(tx: Tx) -> None:
        words = {"question": wait.question} | ({"requester": requester.name} if requester else {})
        timeout = seconds(wait.timeout, "timeout=")
        rt.recorder.ask(
            tx,
            call,
            "value",
            terms,
            words,
            timeout,
            item=0,
            read=call.read,
            sources=call.unrecorded.origins,
            code=call.spec.code,
        )

    rt.recorder.remembering(call, claims, ask, audited=True)
    assert rt.state.current.request
    return waiting_for(call.step, "a value", rt.state.current.request.request)


def take_value(rt: StepRuntime, call: Call[ActionSpec], asked: rows.Asked) -> Waiting[Ending | None]:
    answer = rt.recorder.answer_to(asked)
    spec = call.spec
    assert spec.waits
    late = StepError(f"{spec.name} got no {spec.waits.output.slot}: its request is {answer.state}.")
    if answer.state in ("open", "answered") and (yield from _would_ask_another_role(rt, call, answer.role)):
        rt.recorder.withdraw(call, asked)
    elif answer.state == "open":
        return waiting_for(call.step, "a value", answer.request)
    elif answer.state == "answered":
        values = answer.given["values"]
        result = Result(spec.outcomes.index((spec.waits.output,)), values, [spec.waits.output.facts])
        sources = [Origin(ANSWER, answer.authority), *attachments_in(values)]
        yield from rt.commit(call, result, answered=True, sources=sources)
    elif spec.effect:
        rt.note_error(late)
        return ask_what_happened(rt, Invocation(rt, call), Unknown(describe_error(late)))
    else:
        rt.fail(call, late)
    return None


def _would_ask_another_role(rt: StepRuntime, call: Call[ActionSpec], role: str | None) -> Waiting[bool]:
    """Only running the changed step can tell, so an effect is not put to the test."""
    if call.spec.effect or rt.state.current.code == call.spec.code:
        return False
    if (yield from asks_role(rt, call)) not in ([], [role]):
        return True
    rt.journal.append(rows.Rejudged(node=call.node, step=call.spec.name, code=call.spec.code))
    return False


def asks_role(rt: StepRuntime, call: Call[ActionSpec]) -> Waiting[list[str | None]]:
    """Runs the step to see whom it would ask. The list is empty if it would not."""
    task = yield from rt.tasks.wait_for(start(rt, call))
    raise_unless_it_ran(task.error)
    return [task.value.to] if isinstance(task.value, Wait) else []


def note_skipped_wait(rt: StepRuntime, call: Call[ActionSpec]) -> None:
    """Report an advised step that declares only `Wait[T]` and answered for itself, which `check()` cannot foresee."""
    spec = call.spec
    effect = rt.graph.unconfirmed_effect_after.get(spec.name, "an effect" if rt.feeds_effect else None)
    if effect and call.advised and not spec.gated and not (spec.waits and spec.waits.optional):
        with suppress(AuthorityError):
            rt.watch(spec.name, True)(SKIPS_A_PERSON.format(effect=effect))
