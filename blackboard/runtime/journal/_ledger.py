"""Keep the ledger up to date with a run's calls, in the same transaction as its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...board import digest
from ...store import Tx, index, ledger, person, runs
from ...store.ledger import CallState, LedgerEntry
from .._calls import idempotency_key
from . import rows
from ._run_sources import origins_so_far, read_so_far
from ._state import State


def mark_of(name: str, arguments: Mapping[str, Any]) -> str:
    return digest(name, arguments)[:32]


class Ledger:
    def __init__(self, state: State, scope: str, root_id: str) -> None:
        self._state = state
        self._scope = scope
        self._root_id = root_id

    def __call__(self, tx: Tx, added: Sequence[rows.Row]) -> None:
        """For a run in a conversation: note each effect that begins, and what becomes of it."""
        for row in added:
            match row:
                case rows.Began() if row.content is not None:
                    in_a_loop = self._state.open is not None and row.step != self._state.open.row.step
                    self.note(
                        tx,
                        row.node,
                        row.item,
                        row.step,
                        row.content,
                        "unknown",
                        effect=True,
                        in_a_loop=in_a_loop,
                    )
                case rows.ToolResult():
                    self._settle(tx, row.node, row.item, performed=row.ran)
                case rows.Item():
                    self._settle(tx, row.node, row.item, performed=not row.skipped)
                case rows.Answered() if row.item is not None:
                    self._settle(tx, row.node, row.item, performed=False)
                case rows.Failed() if self._state.open:
                    for item in self._state.open.outcome_unknown:
                        self._settle(tx, row.node, item, performed=False)
                case rows.Done():
                    self._settle(tx, row.node, 0, performed=True)

    def _settle(self, tx: Tx, node: str, item: int, *, performed: bool) -> None:
        effect = self._state.effects.get((node, item))
        if effect and not effect.performed:
            ledger.update(tx, effect.key, state="performed" if performed else "refused", request=None)

    def note(
        self,
        tx: Tx,
        node: str,
        item: int,
        name: str,
        arguments: Mapping[str, Any] | None,
        state: CallState,
        *,
        effect: bool,
        in_a_loop: bool,
        request: str | None = None,
        who: Sequence[Any] | None = None,
    ) -> None:
        """Outside a conversation the journal has the arguments, and other runs need only a no or a sibling's call."""
        if self._state.thread is None and state != "denied" and self._state.start.brief is None:
            return
        root = runs.find(tx, self._root_id)
        requester = self._state.requester
        origins = (
            origins_so_far(tx, self._state, read_so_far(tx, self._state, self._root_id))
            if root.thread
            else []
        )
        entry = LedgerEntry(
            key=idempotency_key(node, item),
            seq=index.newest(tx) + 1,
            at=tx.now,
            run_id=root.id,
            scope=self._scope,
            thread=root.thread,
            place=root.place,
            requester=person(requester.name) if requester else None,
            name=name,
            effect=effect,
            in_a_loop=in_a_loop or self._state.start.brief is not None,
            state=state,
            arguments=dict(arguments) if root.thread and arguments is not None else None,
            mark=mark_of(name, arguments or {}),
            origins=origins,
            request=request,
            who=who,
        )
        ledger.put(tx, entry)
