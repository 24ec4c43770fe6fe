"""A run that sleeps takes no step, and does not end, until its time has come."""

from ..board import moment
from ._outcomes import Ending, Status
from ._world import World
from .journal import Journal, rows


def sleeping(row: rows.Started | rows.Done) -> Ending:
    until = f"{moment(row.wakes_at or 0):%Y-%m-%d %H:%M:%S} UTC"
    if isinstance(row, rows.Done):
        return Ending(Status.WAITING, f"{row.step} sleeps until {until}")
    return Ending(Status.WAITING, f"it starts at {until}")


def wake_if_due(journal: Journal, world: World) -> Ending | None:
    """Returns how the run stands if it must sleep on."""
    row = journal.state.asleep
    if row is None:
        return None
    if not world.has_come(row.wakes_at or 0):
        return sleeping(row)
    journal.append(rows.Woke())
    return None
