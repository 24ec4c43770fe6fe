"""`Loop[T]`: a model chooses between tools until it has an answer. Each reply and each result is journalled."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ...actions import Spec
from ...board import (
    AuthorityError,
    BlackboardError,
    InputError,
    Loop,
    ModelError,
    StepError,
    validate_count,
)
from ...memory._claims import Claim
from ...models import (
    Answer,
    Dialogue,
    Tool,
    Turn,
    carry_out,
    carry_out_async,
    is_too_long,
    tools_by_name,
    turns_of,
)
from .._calls import Call, Result, accept
from .._outcomes import Ending, Waiting
from ..drivers import Attempt, Task
from ..journal import rows
from ._context import StepWatch
from ._functions import gather, newly_read, raise_unless_it_ran, start
from ._interface import StepRuntime
from ._tool_calls import Round
from ._toolbox import ToolBox

ROUNDS = 25
_STORED_OPTIONS = ("system", "role", "max_tokens", "settings")
Made = tuple[Result | Exception, Sequence[Claim]]


def tool_loop(rt: StepRuntime, call: Call) -> Waiting[Ending | None]:
    if rt.state.open is None:
        rt.recorder.open(call)
    made = yield from run_loop(rt, call)
    if isinstance(made, Ending):
        return made
    if isinstance(made[0], Exception):
        rt.fail(call, made[0])
    else:
        yield from rt.commit(call, made[0], made[1], grants=grants_used(rt, call))
    return None


def grants_used(rt: StepRuntime, call: Call) -> list[str]:
    """The step's own, and those that its tools were given and that still stand."""
    known = rt.state.grants
    given = (id for row in rt.state.current.results.values() for id in row.grants)
    return sorted({*rt.recorder.nearest_grants(call), *known.among(given, known.held)})


def run_loop(
    rt: StepRuntime, call: Call, item: int = 0, extra: Callable[..., Any] | None = None
) -> Waiting[Ending | Made]:
    """From the step's function to its answer. Under `refine=`, `item` and `extra` are the draft's."""
    current = rt.state.current
    while True:
        made = yield from _Loop(rt, call, partial(start, rt, call, None, item, extra)).run()
        if isinstance(made, Ending) or not isinstance(made[0], Exception):
            return made
        raise_unless_it_ran(made[0])
        # The function's own failures have been retried already.
        if not current.transcript or current.has_acted or current.restarts >= call.spec.retry:
            return made
        rt.meter.require("tokens", "dollars", "seconds")
        rt.journal.append(rows.LoopDropped(node=call.node, step=call.spec.name))
        call.attempts = max(call.attempts, current.restarts + 1)


class _Loop:
    def __init__(self, rt: StepRuntime, call: Call, start_function: Callable[[], Task]) -> None:
        self._rt, self._call, self._open = rt, call, rt.state.current
        self._start_function = start_function
        self._deadline = call.spec.timeout and time.monotonic() + call.spec.timeout

    def run(self) -> Waiting[Ending | Made]:
        rt, call, transcript = self._rt, self._call, self._open.transcript
        undeclared: dict[str, Tool] = {}
        function = None
        try:
            # Tools that the function itself supplies can only be had by calling it again.
            if not transcript or transcript[0].content["undeclared"]:
                function = yield from rt.tasks.wait_for(self._start_function())
                claims, returned = gather(call, function), function.value
                if function.error or not (transcript or isinstance(returned, Loop)):
                    return function.error or self._result(returned), claims
                undeclared = self._undeclared(returned)
                if not transcript:
                    yield from self._begin(returned, bool(undeclared), list(claims))
                claims.clear()
            return (yield from self._converse(ToolBox(rt, call, undeclared, function))), ()
        except _Parked as parked:
            return parked.ending
        except (ModelError, InputError, StepError, AuthorityError) as error:
            return error, ()

    def _result(self, value: object) -> Result:
        return accept(self._call.spec, value, self._call.advised, self._rt.graph.classes)

    def _undeclared(self, loop: object) -> dict[str, Tool]:
        declared = [tool.body.call for tool in self._call.spec.tools]
        given = loop.options.get("tools", ()) if isinstance(loop, Loop) else ()
        if not isinstance(given, Iterable):
            raise InputError(f"Loop's tools= is {given!r}. Pass a list of functions.")
        return tools_by_name(function for function in given if function not in declared)

    def _begin(self, loop: Loop[Any], undeclared: bool, claims: Sequence[Claim]) -> Waiting[None]:
        call, spec = self._call, self._call.spec
        Dialogue(self._rt.models(None), spec.loop, turns := turns_of(loop.prompt), loop.options).check(())
        rounds = validate_count(loop.options.get("max_rounds", spec.tool_rounds or ROUNDS), "max_rounds=")
        options = {name: value for name, value in loop.options.items() if name in _STORED_OPTIONS}
        content = {"turns": [turn.to_json() for turn in turns], "options": options, "undeclared": undeclared}
        row = rows.LoopStarted(
            node=call.node, step=spec.name, rounds=rounds, read=newly_read(call), content=content
        )
        yield from self._rt.recorder.keep(call, row, claims)

    def _converse(self, tools: ToolBox) -> Waiting[Result]:
        """The journal's rows are played first, so a resumed loop takes the same steps as one that never stopped."""
        first, place, rounds = self._open.transcript[0], 1, 0
        assert isinstance(first, rows.LoopStarted)
        turns = [Turn.from_json(turn) for turn in first.content["turns"]]
        dialogue = Dialogue(self._rt.models(None), self._call.spec.loop, turns, first.content["options"])
        while True:
            if place == len(self._open.transcript):
                yield from self._ask_model(dialogue, tools)
            row, place = self._open.transcript[place], place + 1
            if not isinstance(row, rows.Replied):
                dialogue.cut()
                continue
            turn = Turn.from_json(row.content)
            if answer := self._take(dialogue, turn):
                return self._result(answer.value)
            rounds += bool(turn.calls)
            if rounds > first.rounds:
                raise StepError(
                    f"{self._call.spec.name} still called tools after {first.rounds} rounds. "
                    "Raise max_rounds=, or give it a smaller task."
                )
            if ending := (yield from Round(tools, turn.calls, row.first_item).carry_out()):
                raise _Parked(ending)
            for item in range(row.first_item, row.first_item + len(turn.calls)):
                dialogue.add(Turn.from_json(self._open.results[item].content))

    def _take(self, dialogue: Dialogue, turn: Turn) -> Answer | None:
        """This runs the validators of the user's class. The reply is on record, so an error must end the step."""
        try:
            return dialogue.take(turn)
        except BlackboardError:
            raise
        except Exception as error:
            raise StepError(
                f"Reading the model's answer raised {error!r}. Have a validator raise ValueError to ask for a repair."
            ) from error

    def _ask_model(self, dialogue: Dialogue, tools: ToolBox) -> Waiting[None]:
        """Adds a row to the transcript: the reply, or a cut if the conversation has grown too long."""
        rt, call = self._rt, self._call
        rt.tasks.require_going()
        rt.meter.require("seconds", "tokens", "dollars")
        left = self._deadline and self._deadline - time.monotonic()
        if left is not None and left <= 0:
            raise StepError(
                f"{call.spec.name} timed out after {call.spec.timeout:g} seconds. Raise its timeout=."
            )
        offered, spent, awaited = tools.on_offer(), list[rows.ModelCall](), rt.tasks.loop is not None

        def prepare(attempt: Attempt) -> Callable[[], Any]:
            watch = StepWatch(rt, call, attempt, keep=spent.append)
            watch.retried_elsewhere = False
            return partial(carry_out_async if awaited else carry_out, dialogue.ask(offered, watch))

        asking = Spec(call.spec.name, "action", call.spec.where, call.spec.body, (), timeout=left)
        task = yield from rt.tasks.wait_for(rt.tasks.start(Task(asking, prepare, awaited, call.advised)))
        made: list[rows.Row] = list(spent)
        if not task.error:
            first_item = self._open.calls_made
            turn: Turn = task.value
            made.append(
                rows.Replied(
                    node=call.node, first_item=first_item, calls=len(turn.calls), content=turn.to_json()
                )
            )
        elif is_too_long(task.error) and (cut := dialogue.would_cut()):
            made.append(rows.TranscriptCut(node=call.node, step=call.spec.name, turns=cut))
        if made:
            yield from rt.journal.commit(*made, even_if_stopped=True)
        if task.error and not isinstance(made[-1] if made else None, rows.TranscriptCut):
            raise_unless_it_ran(task.error)
            if isinstance(task.error, BlackboardError):
                raise task.error
            raise StepError(f"{call.spec.name}'s model call raised {task.error!r}.") from task.error


class _Parked(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending
