"""A requester can take an effect back. Its model is shown what they have written since, and keeps or withdraws it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...actions import ActionSpec
from ...memory._threads import written_since
from ...models import ToolCall, carry_out, carry_out_async, is_kept
from ...store import Tx, above, records, thread_node
from ...store.records import StoredRecord
from .._calls import Call
from .._outcomes import Waiting
from ..drivers import Attempt, Task
from ..journal import rows
from ._context import StepWatch
from ._functions import raise_unless_it_ran
from ._interface import StepRuntime

WITHDRAWN = "it was withdrawn, since the person who asked has written again and may no longer want it."


def unseen_messages(rt: StepRuntime, tx: Tx, item: int) -> list[StoredRecord]:
    """All that they have written since the run's own message, if any of that is new."""
    own = records.load(tx, filter(None, [rt.state.start.turn]))
    since = [row for turn in own.values() for row in written_since(tx, turn)]
    given = {edge.parent for edge in above(tx, [thread_node(rt.root_id)])} if since else ()
    since = [row for row in since if row.id not in given]
    shown = rt.state.current.reconsidered.get(item)
    return [] if shown and all(row.id in shown.turns for row in since) else since


def reconsider(
    rt: StepRuntime, step: Call, item: int, call: ToolCall, messages: Sequence[StoredRecord]
) -> Waiting[None]:
    turn = rt.state.start.turn or ""
    asked = rt.journal.read(lambda tx: records.load(tx, [turn]))
    loop = rt.state.current.transcript[:1]
    role = loop[0].content["options"].get("role", "default") if loop else "default"
    awaited = rt.tasks.loop is not None
    costs: list[rows.Row] = []

    def prepare(attempt: Attempt) -> Callable[[], Any]:
        watch = StepWatch(rt, step, attempt, keep=costs.append)
        watch.retried_elsewhere = False
        said = [row.text for row in messages]
        steps = is_kept(
            rt.host.world.models(None), role, asked[turn].text if asked else "", call, said, watch
        )
        return partial(carry_out_async if awaited else carry_out, steps)

    request = ActionSpec(name=step.spec.name, where=step.spec.where, body=step.spec.body)
    task = yield from rt.tasks.wait_for(rt.tasks.start(Task(request, prepare, awaited, step.advised)))
    raise_unless_it_ran(task.error)
    turns = [row.id for row in messages]
    row = rows.Reconsidered(
        node=step.node, step=step.spec.name, item=item, turns=turns, kept=task.value is True
    )
    yield from rt.journal.commit(*costs, row)


def withdrawal(rt: StepRuntime, item: int) -> str | None:
    shown = rt.state.current.reconsidered.get(item)
    return WITHDRAWN if (shown and not shown.kept) or rt.host.world.was_withdrawn(item) else None
