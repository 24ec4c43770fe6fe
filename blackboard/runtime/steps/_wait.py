"""`Wait[T]`: an action that parks its run until someone sends a value."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...actions import SKIPS_A_PERSON
from ...board import Authority, AuthorityError, StepError, Wait, seconds, stored_name
from ...gate import Terms
from ...memory._claims import Claim
from ...store import Tx
from .._calls import Call, Result
from .._outcomes import Ending, Waiting
from ..journal import rows
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime
from ._outcome import ask_about_outcomes


def ask_for_value(rt: StepRuntime, call: Call, wait: Wait[Any], claims: Sequence[Claim]) -> Ending:
    assert call.spec.waits
    least = Authority.MEMBER if wait.to else Authority.UNTRUSTED
    terms = Terms(wait.to, int(least), expects=[[stored_name(call.spec.waits.cls)]])

    def ask(tx: Tx) -> None:
        words, timeout = {"question": wait.question}, seconds(wait.timeout, "timeout=")
        rt.recorder.ask(tx, call, "value", terms, words, timeout, item=0, read=call.read, code=call.spec.code)

    rt.recorder.remembering(call, claims, ask, audited=True)
    return rt.parked()


def take_value(rt: StepRuntime, call: Call, asked: rows.Asked) -> Waiting[Ending | None]:
    answer, spec = rt.recorder.answer_to(asked), call.spec
    assert spec.waits
    late = StepError(f"{spec.name} got no {spec.waits.slot}: its request is {answer.state}.")
    if answer.state in ("open", "answered") and (yield from _would_ask_another_role(rt, call, answer.role)):
        rt.recorder.withdraw(call, asked)
    elif answer.state == "open":
        return rt.parked()
    elif answer.state == "answered":
        yield from rt.commit(
            call, Result(spec.outcomes.index((spec.waits,)), answer.given["values"], [spec.waits.facts])
        )
    elif spec.effect:
        return ask_about_outcomes(rt, call, {0: late})
    else:
        rt.fail(call, late)
    return None


def _would_ask_another_role(rt: StepRuntime, call: Call, role: str | None) -> Waiting[bool]:
    """Only running the changed step can tell, so an effect is not put to the test."""
    if call.spec.effect or rt.state.current.code in (None, call.spec.code):
        return False
    if (yield from asks_role(rt, call)) not in ([], [role]):
        return True
    rt.journal.append(rows.Rejudged(node=call.node, step=call.spec.name, code=call.spec.code))
    return False


def asks_role(rt: StepRuntime, call: Call) -> Waiting[list[str | None]]:
    """Runs the step to see whom it would ask. The list is empty if it would not."""
    task = yield from rt.tasks.wait_for(start(rt, call))
    raise_unless_it_ran(task.error)
    return [task.value.to] if isinstance(task.value, Wait) else []


def note_skipped_wait(rt: StepRuntime, call: Call) -> None:
    """It answered for itself. If it declares only `Wait[T]`, `check()` could not foresee that."""
    spec = call.spec
    effect = rt.graph.unconfirmed_effect_after.get(spec.name, "an effect" if rt.feeds_effect else None)
    if effect and call.advised and not spec.gated and not spec.waits_optionally:
        with suppress(AuthorityError):
            rt.watch(spec.name, True)(SKIPS_A_PERSON.format(effect=effect))
