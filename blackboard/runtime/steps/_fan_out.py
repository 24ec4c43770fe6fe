"""`Each`: an action or a delegate that is called once for each item of a list."""

from collections.abc import Sequence

from ...actions import Param, StepSpec
from ...memory._claims import Claim
from .._calls import Call, Result
from .._outcomes import Ending, NotStarted, Waiting
from ..drivers import Skipped
from ..journal import raised, rows
from ._admission import judged_by_people_or_guards
from ._functions import newly_read, raise_unless_it_ran
from ._interface import StepRuntime
from ._invocation import (
    Barred,
    Completed,
    Errored,
    GivenUp,
    Happened,
    Invocation,
    Outcome,
    Parked,
    Unknown,
    given_up,
    refuse,
    reported_result,
)
from ._invoker import NEVER_RECORDED, admit, invoke_all, take_word, wait_on


def fan_out(
    rt: StepRuntime, call: Call[StepSpec], each: Param, kind: type[Invocation] = Invocation
) -> Waiting[Ending | None]:
    rt.recorder.open(call)
    return (yield from _FanOut(rt, call, len(call.entries[each.fact].value or ()), kind).run())


class _FanOut:
    def __init__(self, rt: StepRuntime, call: Call[StepSpec], total: int, kind: type[Invocation]) -> None:
        self._kind = kind
        self._rt = rt
        self._call = call
        self._total = total
        self._open = rt.state.current
        self._errors: dict[int, Exception] = {}
        self._barred: Barred | None = None

    def run(self) -> Waiting[Ending | None]:
        for phase in (self._take_words, self._confirm_list, self._invoke_items):
            if ending := (yield from phase()):
                return ending
            if self._errors or self._barred:
                break
        # The step must not end while an item that it did not get to retry may have happened.
        unasked = self._open.outcome_unknown - self._open.outcome_requests.keys()
        if ending := wait_on(self._rt, [(self._item(n), NEVER_RECORDED) for n in unasked]):
            return ending
        yield from self._end()
        return None

    def _item(self, item: int) -> Invocation:
        return self._kind(self._rt, self._call, item)

    @property
    def _todo(self) -> list[int]:
        return [item for item in range(self._total) if item not in self._open.items]

    def _take_words(self) -> Waiting[Ending | None]:
        """No item starts while a person has still to say what became of another."""
        unsettled: list[tuple[Invocation, Outcome]] = []
        for invocation in map(self._item, sorted(self._open.outcome_unknown)):
            outcome = take_word(self._rt, invocation)
            if isinstance(outcome, Parked | Unknown):
                unsettled.append((invocation, outcome))
            elif outcome:
                yield from self._take(invocation, outcome)
        return wait_on(self._rt, unsettled)

    def _confirm_list(self) -> Waiting[Ending | None]:
        if not judged_by_people_or_guards(self._rt, self._call.spec, rows.WHOLE_LIST) or (
            self._call.confirmed and not self._todo
        ):
            return None
        match (yield from admit(self._rt, self._item(rows.WHOLE_LIST))):
            case Parked(ending):
                return ending
            case Barred() as barred:
                self._barred = barred
            case Errored(Skipped() as skipped):
                raise skipped
            case Errored(error):
                self._errors[rows.WHOLE_LIST] = error
        return None

    def _invoke_items(self) -> Waiting[Ending | None]:
        rt = self._rt
        todo = self._todo
        # Each guarded item is judged knowing what became of those before it.
        gated = any(judged_by_people_or_guards(rt, self._call.spec, item) for item in todo[:1])
        return (
            yield from invoke_all(rt, map(self._item, todo), self._take, 1 if gated else rt.host.concurrency)
        )

    def _take(self, invocation: Invocation, outcome: Outcome) -> Waiting[bool]:
        spec = self._call.spec
        match outcome:
            case Completed(result, claims):
                yield from self._keep(invocation.item, result, claims)
            case Happened(answer):
                yield from self._keep(invocation.item, reported_result(spec, answer), ())
            case GivenUp() if not spec.skips_errors:
                self._errors[invocation.item] = given_up(spec)
            case GivenUp():
                yield from self._skip(invocation.item, given_up(spec))
            case Errored(error):
                yield from self._take_error(invocation.item, error)
            case Barred():
                self._barred = outcome
        return not (self._errors or self._barred)

    def _take_error(self, item: int, error: Exception) -> Waiting[None]:
        rt = self._rt
        if isinstance(error, NotStarted):
            self._errors[item] = error
        elif self._call.spec.skips_errors and not rt.meter.spent("tokens", "dollars", "seconds"):
            yield from self._skip(item, error)
        else:
            self._errors[item] = error
            rt.journal.append(raised(self._call.node, self._call.step, error, item), even_if_stopped=True)

    def _keep(self, item: int, result: Result, claims: Sequence[Claim]) -> Waiting[None]:
        call = self._call
        values = [one for value in result.values for one in (value if isinstance(value, list) else [value])]
        row = rows.Item(node=call.node, item=item, read=newly_read(call), content=values)
        yield from self._rt.recorder.keep(call, row, claims, even_if_stopped=call.spec.effect)

    def _skip(self, item: int, error: Exception) -> Waiting[None]:
        call = self._call
        skipped = rows.Item(node=call.node, item=item, read=newly_read(call), skipped=True, content=[])
        yield from self._rt.journal.commit(raised(call.node, call.step, error, item), skipped)

    def _end(self) -> Waiting[None]:
        rt = self._rt
        call = self._call
        if self._barred:
            refuse(rt, call, self._barred)
        elif self._errors:
            first = self._errors[min(self._errors)]
            raise_unless_it_ran(first)
            rt.fail(call, first)
        else:
            result = Result(0, [], [out.facts for out in call.spec.results[0]])
            done = self._open.items_done
            repeats = None if done == self._total else done
            yield from rt.commit(call, result, kind=rows.FannedOut, items=self._total, repeats=repeats)
