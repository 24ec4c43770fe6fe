"""`refine=`: an action that drafts and is criticised in turn. It is one step, however many rounds it takes."""

from pydantic import BaseModel

from ...actions import Function, Kind, Param
from ...board import BlackboardError, StepError, unpack
from .._calls import Call, Result, packed
from .._outcomes import Ending, Waiting
from ..drivers import Task
from ..journal import rows
from ._functions import gather, newly_read, raise_unless_it_ran, result_of, start
from ._interface import StepRuntime
from ._tool_loop import grants_used, run_loop


def refine(rt: StepRuntime, call: Call, critic: Function) -> Waiting[Ending | None]:
    spec, [[output]] = call.spec, call.spec.outcomes
    rt.recorder.open(call)
    rounds, feedback = rt.state.current.rounds, next(p.cls for p in spec.params if p.kind is Kind.FEEDBACK)

    def latest(param: Param) -> BaseModel | None:
        mine = rounds[param.kind is Kind.FEEDBACK :: 2]
        return unpack(mine[-1].content[0], param.cls, rt.graph.classes) if mine else None

    while len(rounds) < 2 * spec.max_rounds and not (rounds and rounds[-1].accepted):
        rt.meter.require("seconds", "tokens", "dollars")
        drafting = len(rounds) % 2 == 0
        if drafting and spec.loop:
            if isinstance(made := (yield from run_loop(rt, call, len(rounds), latest)), Ending):
                return made
            result, claims = made
        else:
            function = spec.body if drafting else critic
            task = yield from rt.tasks.wait_for(start(rt, call, function, len(rounds), latest))
            claims = gather(call, task)
            result = result_of(rt, call, task) if drafting else _critique(rt, critic, feedback, task)
        if isinstance(result, Exception):
            raise_unless_it_ran(result)
            rt.fail(call, result)
            return None
        row = rows.Round(
            node=call.node, accepted=not result.values, read=newly_read(call), content=result.values
        )
        yield from rt.recorder.keep(call, row, claims)
    yield from rt.commit(
        call,
        Result(0, [], [output.facts]),
        round=len(rounds) - 2,
        accepted=rounds[-1].accepted,
        grants=grants_used(rt, call),
    )
    return None


def _critique(rt: StepRuntime, critic: Function, cls: type[BaseModel], task: Task) -> Result | Exception:
    if task.error or task.value is None:
        return task.error or Result(0, [], [])
    if not isinstance(task.value, cls):
        return StepError(
            f"{critic.name} returned {type(task.value).__name__}. Return {cls.__name__} or None."
        )
    try:
        return Result(0, [packed(task.value, rt.graph.classes)], [])
    except BlackboardError as error:
        return error
