"""`Each`: an action that is called once for each item of a list."""

from collections import deque

from ...actions import Param
from .._calls import Call, Result
from .._outcomes import Ending, NotStarted, Waiting
from ..drivers import Skipped, Task
from ..journal import raised
from ._functions import gather, outcome_is_unknown, raise_unless_it_ran, result_of, start
from ._gate import needs_gate
from ._guarded import admit
from ._interface import StepRuntime
from ._outcome import ask_about_outcomes, keep_item, skip_item


def fan_out(rt: StepRuntime, call: Call, each: Param) -> Waiting[Ending | None]:
    total = len(call.entries[each.fact].value or ())
    rt.recorder.open(call)
    current = rt.state.current
    todo = deque(n for n in range(total) if n not in current.items)
    # Each guarded item is judged knowing what became of those before it.
    gated = needs_gate(rt, call.spec)
    at_once = 1 if gated else rt.host.concurrency
    running: dict[Task, int] = {}
    errors: dict[int, Exception] = {}
    while running or (todo and not errors):
        while todo and not errors and len(running) < at_once:
            item = todo.popleft()
            if gated:
                admitted, ending = yield from admit(rt, call, item)
                if not admitted:
                    return ending
            running[task := start(rt, call, item=item)] = item
            if task.finished:
                break
        yield from rt.tasks.wait(lambda: any(task.finished for task in running))
        for task in [task for task in running if task.finished]:
            item, claims, result = running.pop(task), gather(call, task), result_of(rt, call, task)
            if isinstance(result, Result):
                yield from keep_item(rt, call, item, result, claims)
                continue
            unknown, ran = (
                outcome_is_unknown(rt, call, task, result, item),
                not isinstance(result, NotStarted | Skipped),
            )
            if (
                ran
                and call.spec.skips_errors
                and not unknown
                and not rt.meter.spent("tokens", "dollars", "seconds")
            ):
                yield from skip_item(rt, call, item, result)
                continue
            errors[item] = result
            if ran:
                rt.journal.append(raised(call.node, call.spec.name, result, item), even_if_stopped=True)
    if any(isinstance(error, Skipped) for error in errors.values()):
        raise Skipped
    if current.outcome_unknown:
        return ask_about_outcomes(rt, call, errors)
    if errors:
        raise_unless_it_ran(errors[min(errors)])
        rt.fail(call, errors[min(errors)])
    else:
        result = Result(0, [], [out.facts for out in call.spec.results[0]])
        repeats = None if current.items_done == total else current.items_done
        yield from rt.commit(call, result, items=total, repeats=repeats)
    return None
