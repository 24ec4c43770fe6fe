"""Copy into a run's thread what its next turn should know: the reply, the effects, and the open requests."""

import json
from collections.abc import Sequence
from typing import Any

from ...board import DATA_URL, Message, fact, is_result, unpack
from ...memory._threads import add_reply
from ...store import Edge, Tx, link, requests
from .._calls import idempotency_key
from . import rows
from ._grant_bits import NEAREST
from ._run_sources import origins_so_far, read_so_far, results_so_far
from ._state import State

_LONGEST_RESULT = 2000


class ThreadWriter:
    """Writes to the thread in the same transaction as the run's rows, so a thread never lags its run."""

    def __init__(self, state: State, agent: str, scope: str, root_id: str, is_root: bool) -> None:
        self._state = state
        self._agent = agent
        self._scope = scope
        self._root_id = root_id
        self._is_root = is_root

    def __call__(self, tx: Tx, added: Sequence[rows.Row]) -> None:
        for row in added:
            match row:
                case rows.Began() if row.content is not None:
                    self._about_effect(
                        tx,
                        row,
                        added,
                        row.item,
                        row.step,
                        row.content,
                        "began; its outcome is unknown.",
                    )
                case rows.CallAsked() | rows.CallRefused() if (row.node, row.item) in self._state.effects:
                    # This is about a second attempt. The first may have happened, and its note must stand.
                    pass
                case rows.Failed():
                    for item in self._state.open.outcome_unknown if self._state.open else ():
                        self._about_result(tx, row, added, item, False, "")
                case rows.CallAsked() if not row.effect or row.item == rows.WHOLE_LIST:
                    # It is no effect call of its own.
                    self._about_request(tx, row, added, row.request)
                case rows.CallAsked():
                    waits = "waits for a person's approval."
                    self._about_effect(
                        tx,
                        row,
                        added,
                        row.item,
                        row.tool,
                        row.content["arguments"],
                        waits,
                        row.request,
                    )
                case rows.CallRefused():
                    outcome = f"was not allowed: {row.content['reason']}"
                    self._about_effect(tx, row, added, row.item, row.tool, row.content["arguments"], outcome)
                case rows.ToolResult():
                    self._about_result(tx, row, added, row.item, row.ran, row.content["text"])
                case rows.Item():
                    self._about_result(tx, row, added, row.item, not row.skipped, _shown(row.content))
                case rows.Answered() if row.item is not None:
                    self._about_result(tx, row, added, row.item, False, "")
                case rows.Asked() | rows.Member() if row.request and self._state.start.turn:
                    self._about_request(tx, row, added, row.request)
                case rows.Done():
                    self._about_result(tx, row, added, 0, True, _shown(row.content))
                    self._reply(tx, row, added)

    def _about_result(
        self, tx: Tx, row: rows.Row, added: Sequence[rows.Row], item: int, ran: bool, result: str
    ) -> None:
        effect = self._state.effects.get((row.node, item))
        if effect and not effect.performed and effect.began.content is not None:
            cut = f"{result[:_LONGEST_RESULT]} (cut)" if len(result) > _LONGEST_RESULT else result
            if ran:
                outcome = f"was performed. Its result: {cut}"
            else:
                outcome = "did not happen."
            self._about_effect(tx, row, added, item, effect.began.step, effect.began.content, outcome)

    def _about_effect(
        self,
        tx: Tx,
        row: rows.Row,
        added: Sequence[rows.Row],
        item: int,
        name: str,
        arguments: Any,
        outcome: str,
        request: str | None = None,
    ) -> None:
        note = {"about": idempotency_key(row.node, item), "name": name}
        text = f"{name}({_without_data(arguments)}) {outcome}"
        self._add(tx, row, added, text, note | ({"request": request} if request else {}))

    def _about_request(self, tx: Tx, row: rows.Row, added: Sequence[rows.Row], id: str) -> None:
        asked = requests.find(tx, id)
        if asked.state == "open":
            question = asked.content.get("question", "")
            shown = asked.content.get("shown", "")
            text = f"{asked.step} waits for an answer: {question} {shown}"
            link(tx, [id], self._add(tx, row, added, text.strip(), {"about": id, "request": id}), Edge.QUOTED)

    def _reply(self, tx: Tx, row: rows.Done, added: Sequence[rows.Row]) -> None:
        if row.final and self._is_root:
            for (_, facts), value in zip(row.out, self._state.values_of(row) or (), strict=False):
                if any(one.partition("@")[0] == fact(Message) for one in facts):
                    self._add(tx, row, added, unpack(value, Message), None)

    def _add(
        self,
        tx: Tx,
        row: rows.Row,
        added: Sequence[rows.Row],
        said: Message | str,
        note: dict[str, Any] | None,
    ) -> str:
        state = self._state
        read = read_so_far(tx, state, self._root_id, added)
        origins = origins_so_far(tx, state, read, added)
        # A loop may leave a note in each round, so a note has an edge from only one result of each tool.
        results = origins if note else results_so_far(state, added)
        read |= {one.record: one.authority for one in results if is_result(one.kind)}
        assert state.thread
        id = add_reply(
            tx,
            self._scope,
            state.thread,
            said,
            agent=self._agent,
            run_id=self._root_id,
            read=read,
            origins=origins,
            note=note,
        )
        link(tx, [row.node, *state.grants.ids(state.grants.held, NEAREST)], id, Edge.QUOTED)
        return id


def _shown(values: Any) -> str:
    flat = [one for value in values or () for one in (value if isinstance(value, list) else [value])]
    return ", ".join(_without_data(one["data"]) for one in flat) or "none"


def _without_data(data: Any) -> str:
    return DATA_URL.sub(r'"(\1)"', json.dumps(data, ensure_ascii=False))
