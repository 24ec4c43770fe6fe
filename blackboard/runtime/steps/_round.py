"""The calls of one round of a loop. Effects go one at a time. The read-only calls and agents between them overlap."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from ...actions import AgentToolSpec
from ...models import ToolCall
from .._outcomes import Ending, Waiting
from ._agent_calls import AgentCall
from ._interface import StepRuntime
from ._invocation import Outcome, Parked
from ._invoker import invoke, invoke_all
from ._tool_calls import ToolInvocation
from ._toolbox import LoopTools


def call_tools(tools: LoopTools, calls: Sequence[ToolCall], first_item: int) -> Waiting[Ending | None]:
    """Make a round's calls. Returns what the run must wait for, or None once each has its result in the journal."""
    rt = tools.rt
    current = rt.state.current
    todo = [(item, asked) for item, asked in enumerate(calls, first_item) if item not in current.results]

    def hands_over(pair: tuple[int, ToolCall]) -> bool:
        spec = tools.specs.get(pair[1].name)
        return isinstance(spec, AgentToolSpec) and spec.handoff

    def goes_alone(pair: tuple[int, ToolCall]) -> bool:
        spec = tools.specs.get(pair[1].name)
        return pair[0] in current.outcome_unknown or bool(spec and spec.effect) or hands_over(pair)

    # A hand-off ends the turn, so it comes last.
    for alone, group in groupby(sorted(todo, key=hands_over), goes_alone):
        invocations = (_invocation(tools, item, asked) for item, asked in group)
        if alone:
            ending = yield from _in_turn(rt, invocations)
        else:
            ending = yield from invoke_all(rt, invocations, _keep, rt.host.concurrency)
        if ending:
            return ending
    return None


def _invocation(tools: LoopTools, item: int, asked: ToolCall) -> ToolInvocation:
    kind = AgentCall if isinstance(tools.specs.get(asked.name), AgentToolSpec) else ToolInvocation
    return kind(tools, item, asked)


def _keep(invocation: ToolInvocation, outcome: Outcome) -> Waiting[bool]:
    return invocation.keep(outcome)


def _in_turn(rt: StepRuntime, invocations: Iterable[ToolInvocation]) -> Waiting[Ending | None]:
    for invocation in invocations:
        outcome = yield from invoke(rt, invocation)
        if isinstance(outcome, Parked):
            return outcome.ending
        yield from invocation.keep(outcome)
    return None
