"""Keep a run's board to the grants that are live, and that the running code would still give."""

from ..actions import StepSpec, granted_params
from ._calls import Call
from ._outcomes import Ending, Halted, Status, Waiting
from .journal import rows
from .steps import StepRuntime, judge_again


class LiveGrants:
    def __init__(self, rt: StepRuntime) -> None:
        self._rt = rt
        self._state = rt.state
        self._grants = rt.state.grants
        on_the_board = 0
        for entry in rt.state.board.entries if rt.state.granted else ():
            if entry.live:
                on_the_board |= entry.grants
        self._unjudged = self._grants.among(rt.state.granted, on_the_board)
        """The grants from before this resumption that have not been held against the running code."""
        self._just_resumed = bool(self._unjudged)

    def before_choosing(self) -> Waiting[bool]:
        """True if the board has changed in a way that calls for another look."""
        self._sweep()
        if not self._just_resumed:
            return False
        self._just_resumed = False
        return (
            yield from self._judge(
                self._grants.among(self._unjudged, self._grants.held & ~self._grants.acted)
            )
        )

    def before_giving(self, call: Call[StepSpec]) -> Waiting[bool]:
        """A grant that an effect has used is history, unless a step is about to be given its value."""
        current = self._state.open
        if not self._unjudged or (
            current and current.outcome_unknown and (current.request or current.outcome_requests)
        ):
            return False
        return (yield from self._judge(self.unjudged_in(call)))

    def unjudged_in(self, call: Call[StepSpec]) -> list[str]:
        for_tools = (
            self._state.board.newest(p.fact) for tool in call.spec.tools for p in granted_params(tool)
        )
        entries = [*call.entries.values(), *call.watched, *filter(None, for_tools)]
        given = {entry.grant for entry in entries}
        for in_a_set in (entry for entry in entries if entry.granted and not entry.grant):
            given.update(self._grants.among(self._unjudged, in_a_set.grants))
        return [grant for grant in self._unjudged if grant in given]

    def drop_open_step(self) -> None:
        """A step did not start, since a grant had ended."""
        current = self._state.open
        if current and current.confirmed:
            raise Halted(Ending(Status.STOPPED, f"the confirmation of {current.row.step} has ended"))
        if current and current.has_acted:
            raise Halted(
                Ending(Status.STOPPED, f"a grant ended after {current.row.step} had performed an effect")
            )
        self._rt.recorder.drop_open_step()

    def _judge(self, grants: list[str]) -> Waiting[bool]:
        self._unjudged = sorted(set(self._unjudged) - set(grants))
        yield from judge_again(self._rt, grants)
        return bool(self._grants.among(grants, self._grants.overruled))

    def _sweep(self) -> None:
        """Take what stands on a dead grant off the board."""
        grants = self._grants
        current = self._state.open
        if not (grants.held or grants.acted) or (current and current.outcome_unknown):
            return
        if not (
            dead := self._rt.journal.read(
                lambda tx: self._rt.recorder.dead_grants(tx, grants.held | grants.acted)
            )
        ):
            return
        if stood := grants.among(dead, grants.acted):
            raise Halted(Ending(Status.STOPPED, f"an effect stood on {stood[0]}, which has ended"))
        if grants.among(dead, grants.upon):
            raise Halted(Ending(Status.STOPPED, "a grant behind the step that started it has ended"))
        # After changed code the step gets its say. No other route may open because advice has ended. And a set is
        # gathered again without the member that it lost, as a claim is judged again without one that agreed.
        again = [id for id in dead if grants.among([id], grants.overruled) or self._is_tried_again(id)]
        self._rt.journal.append(rows.Lapsed(grants=dead, again=again))
        if current and grants.among(dead, self._state.grants_behind(current.row)):
            self.drop_open_step()

    def _is_tried_again(self, grant: str) -> bool:
        granted = self._state.granted.get(grant)
        if granted and (isinstance(granted.done, rows.Gathered) or granted.counted_others):
            return True
        inputs = granted.done.inputs.values() if granted and isinstance(granted.done, rows.Promoted) else ()
        return any(self._state.board.entries[id].advised for id in inputs)
