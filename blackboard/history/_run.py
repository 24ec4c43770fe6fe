"""A run as its caller sees it."""

from datetime import datetime
from typing import Any, Generic, cast

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..actions import mermaid, notebook
from ..board import Authority, Classes, StepError, fact, moment, printable
from ..gate import typed, value_of
from ..memory._lessons import Lesson
from ..runtime._outcomes import Status, Usage
from ..runtime._snapshot import Snapshot
from ..runtime.journal import State, rows
from ._explanation import cause, story
from ._steps import StepInfo, steps_in

M = TypeVar("M", bound=BaseModel)
T_co = TypeVar("T_co", covariant=True, default=Any)


class Run(Generic[T_co]):
    """A snapshot of a run, as `rt.run` and `rt.resume` return it. `rt.get_run(id)` takes a new one.

    If the run was started with `goal=T`, a type checker knows that its `result` is a `T`.

    Attributes:
        id: Pass it to `rt.resume` or `rt.why`.
        agent: Its agent's name.
        scope: The scope that it was started in.
        status: How it stands. Look at this before `result`.
        reason: Why it waits, or why it ended without a result.
        actions: The names of the actions that it has completed, in order.
        usage: Its model calls, tokens and cost.
        usage_by_step: The same, for each step's name.
        started: When it was stored.
        wakes_at: If it sleeps, or an agent that it has called does: until when.
        advised: Whether unapproved memory had a part in making the result.
        advice_authority: The lowest authority among that advice, or None.
        learned: What it has learned from its requester, if its agent has `learn=`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.id: str = snapshot.id
        self.agent: str = snapshot.agent
        self.scope: str = snapshot.scope
        self.status: Status = snapshot.ending.status
        self.reason: str = snapshot.ending.reason
        self.actions: list[str] = list(state.actions)
        """The actions completed, in order. An `Each` action appears once per item."""
        self.usage: Usage = state.usage
        self.usage_by_step: dict[str, Usage] = dict(state.usage_by_step)
        self.started: datetime = moment(state.times[0])
        sleeps_until = state.wakes_at if self.status is Status.WAITING else None
        self.wakes_at: datetime | None = None if sleeps_until is None else moment(sleeps_until)
        self.advised: bool = snapshot.advised
        """Whether the result was made with advice. If so, memory could steer any code of yours that branches on it."""
        advice = {id for entry in snapshot.result for id in entry.memories}
        read = [state.authority_read[id] for id in advice & state.authority_read.keys()]
        self.advice_authority: Authority | None = Authority(min(read)) if read else None
        """The lowest authority among the records that advised the result, as they were when read."""
        self.rerun_of: str | None = (state.start.keeps or {}).get("source")
        """The run that `rt.rerun` made it from."""
        self.learned: Lesson = snapshot.learned
        self._state = state
        self._graph = snapshot.graph
        self._classes: Classes = snapshot.graph.classes if snapshot.graph else {}
        self._error = snapshot.error

    @property
    def result(self) -> T_co:
        """The goal's value, or a tuple of them. Check `status` first: it is None unless the run is done and kept."""
        made = self._state.result if self.status is Status.DONE else []
        values = [typed(entry, self._classes) for entry in made]
        return cast(T_co, tuple(values) if len(values) > 1 else values[0] if values else None)

    @property
    def error(self) -> Exception | None:
        """Why it failed: the exception itself in the process where that happened, and its text elsewhere."""
        failures = [row for row in self._state.rows if isinstance(row, rows.Failed)]
        if self.status is not Status.FAILED:
            unknown = self._state.open and self._state.open.outcome_unknown
            if self.status is Status.WAITING and unknown:
                return self._error
            return None
        return self._error or StepError((failures and failures[-1].content) or self.reason)

    @property
    def steps(self) -> list[StepInfo]:
        """Each step that has begun, in order, with what it took and made, its errors, and its model and tool calls."""
        return steps_in(self._state, self.status, self._classes)

    def get(self, cls: type[M], name: str | None = None) -> M | None:
        """Read a value from the run's board.

        Args:
            cls: Its type.
            name: The name of its slot, if it was declared with `Named`.

        Returns:
            The newest value of that type that is still live, or None.
        """
        entry = self._state.board.newest(fact(cls, name))
        return value_of(entry, cls, self._classes) if entry and entry.value is not None else None

    def get_all(self, cls: type[M], name: str | None = None) -> list[M] | None:
        """Read a list from the run's board, such as the results of a fan-out.

        Args:
            cls: The type of its items.
            name: The name of its slot, if it was declared with `Named`.

        Returns:
            The newest such list that is still live, or None.
        """
        entry = self._state.board.newest(fact(cls, name, many=True))
        return value_of(entry, cls, self._classes) if entry and entry.value is not None else None

    def explain(self) -> str:
        """What ran and why. If the run is not done, it starts with the cause, and what could have made a way on."""
        lines = [f"{self.agent} run {self.id} is {self.status.name}."]
        if self.reason:
            error = cause(self._state) if self.status is Status.FAILED else None
            told = [*(error or "").splitlines(), *self.reason.splitlines()]
            # The cause says this already, with the error.
            plain = f"{next(reversed(self._state.failed), '')} failed." if error else None
            lines += [
                f"Why {self.status.name}:",
                *(f"  {line}" for line in told if line != plain),
                "What ran:",
            ]
        lines += [f"  {line}" for line in story(self._state)]
        if self.status is Status.STOPPED and (last := self._state.open) and last.outcome_unknown:
            lines.append(f"  {last.row.step} began, and its outcome is unknown")
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.agent!r}: {self.status.name}>"

    def _repr_markdown_(self) -> str:
        story = "\n".join(f"    {line}" for line in self.explain().splitlines())
        if self._graph:
            return f"{notebook(mermaid(self._graph, list(self._state.runs)))}\n\n{story}"
        return story


def state_of(run: Run[Any]) -> State:
    """For the rest of the package."""
    return run._state  # noqa: SLF001
