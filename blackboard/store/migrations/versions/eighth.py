"""A kind of journal row for each kind of result, `confirm=` as a call at the gate, and facts in place of words."""

import base64
import json
import re
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from alembic import op

from blackboard.board import digest

revision = "0008"
down_revision = "0007"

_RUNS = sa.text("SELECT id, status, reason, updated FROM runs WHERE id > :after ORDER BY id LIMIT 500")
_ROWS = sa.text("SELECT seq, kind, node, facts, content FROM journal WHERE run_id = :run ORDER BY seq")
_UPDATE = (
    "UPDATE journal SET kind = :kind, facts = :facts, content = :content WHERE run_id = :run AND seq = :seq"
)
_OUT_OF_BUDGET = sa.text("INSERT INTO journal VALUES (:run, :seq, 'out_of_budget', :at, '', '{}', NULL)")
_KIND_OF_RESULT = {
    "kept": "kept",
    "members": "gathered",
    "promotion": "promoted",
    "child": "delegated",
    "items": "fanned_out",
    "round": "refined",
}
_AT_THE_GATE = ("call_asked", "call_allowed", "call_refused")
_MODEL_ERRORS = ("ModelError:", "Unavailable:", "Rejected:", "ModelRefused:")
_ATTACHMENT = re.compile(r'"\\/([\w/+.-]+):([0-9a-f]{64})"')
_WHOLE_LIST = -1


@dataclass
class _Row:
    seq: int
    kind: str
    node: str
    facts: dict[str, Any]
    content: str | None
    """It is only ever changed as text, since reading and writing it would spoil its references to attachments."""


def upgrade() -> None:
    connection = op.get_bind()
    after = ""
    while runs := connection.execute(_RUNS, {"after": after}).all():
        after = runs[-1].id
        for run in runs:
            _convert_run(connection, run)


def _convert_run(connection: sa.Connection, run: Any) -> None:
    stored = connection.execute(_ROWS, {"run": run.id}).all()
    rows = [_Row(one.seq, one.kind, one.node, json.loads(one.facts), one.content) for one in stored]
    _convert_calls(connection, rows)
    for row in rows:
        _convert(row, rows[0])
    changed = [
        {
            "run": run.id,
            "seq": row.seq,
            "kind": row.kind,
            "facts": json.dumps(row.facts),
            "content": row.content,
        }
        for row, was in zip(rows, stored, strict=True)
        if (row.kind, row.facts, row.content) != (was.kind, json.loads(was.facts), was.content)
    ]
    if changed:
        connection.execute(sa.text(_UPDATE), changed)
    if run.status == "stopped" and "it used up its budget" in (run.reason or ""):
        connection.execute(_OUT_OF_BUDGET, {"run": run.id, "seq": len(rows), "at": run.updated})


def _convert(row: _Row, start: _Row) -> None:
    facts = row.facts
    for old, new in (("horizon", "newest_record"), ("insisted", "needs_person"), ("kept", "origin")):
        if old in facts:
            facts[new] = facts[old]
    if row.kind == "done":
        row.kind = next(
            (kind for fact, kind in _KIND_OF_RESULT.items() if facts.get(fact) is not None), "done"
        )
    elif row.kind == "failed":
        _convert_failure(row, start)
    elif row.kind == "input" and facts.get("from_thread") is None:
        has_thread = bool(start.content and json.loads(start.content).get("thread"))
        facts["from_thread"] = has_thread and facts["slot"] == "Conversation"
    elif row.kind in ("verdict", "member") and row.content:
        if "an earlier grant from this memory was revoked" in row.content:
            facts["needs_person"] = True
        if json.loads(row.content) == "an earlier yes still stands":
            facts["standing"] = True
    elif (
        row.kind == "call"
        and row.content
        and json.loads(row.content)["sent"].startswith("That reply cannot be used")
    ):
        row.content = '{"repair":true,' + row.content[1:]
    for gone in ("horizon", "insisted", "kept", "promotion"):
        facts.pop(gone, None)


def _convert_failure(row: _Row, start: _Row) -> None:
    error = json.loads(row.content or '""')
    if row.facts.get("child"):
        row.kind = "delegate_failed"
    if error.startswith(_MODEL_ERRORS) or "model call raised" in error:
        row.facts["by_model"] = True
    if error and "No model is" not in error:
        start.facts["has_model"] = True


def _convert_calls(connection: sa.Connection, rows: list[_Row]) -> None:
    """An action's confirmation had rows of its own. It becomes a request about a call, as a tool's was."""
    confirmation = None
    for row in rows:
        if row.kind == "call_asked" and row.content:
            row.content = f'{{"arguments":{row.content}}}'
            # Which reasons it showed was not recorded, and a yes covered them all.
            row.facts["shows"] = ["*"]
        elif row.kind == "asked" and row.facts["kind"] == "confirm":
            confirmation = row.facts["request"]
            _as_a_call(connection, row, [one for one in rows if one.node == row.node])
        elif row.kind == "answered" and row.facts.get("grant"):
            row.kind = "confirmed"
            row.facts = {"grant": row.facts["grant"], "request": confirmation}
        elif row.kind == "answered" and row.facts.get("unconfirmed"):
            row.kind = "confirmed"
            row.facts = {}
    _note_who_was_asked(connection, rows)


def _as_a_call(connection: sa.Connection, row: _Row, of_its_step: list[_Row]) -> None:
    who, arguments = _request(connection, row.facts["request"])
    guarded = next((one.facts for one in of_its_step if one.kind in _AT_THE_GATE), {})
    opened = next(one for one in of_its_step if one.kind == "open")
    row.kind = "call_asked"
    row.facts = {
        **{name: guarded[name] for name in ("seen", "weakest", "horizon", "waiting") if name in guarded},
        "step": row.facts["step"],
        "tool": row.facts["step"],
        "item": _WHOLE_LIST if _may_fan_out(opened, of_its_step) else 0,
        "request": row.facts["request"],
        "mark": digest(who, [], arguments)[:16],
        "effect": "expects" in opened.facts,
        "elapsed": row.facts["elapsed"],
        "code": row.facts.get("code"),
        "shows": ["*"],
    }
    row.content = row.content and f'{{"pins":{row.content}}}'


def _may_fan_out(opened: _Row, of_its_step: list[_Row]) -> bool:
    """Until it has a result, only its inputs tell. An action that does not fan out takes either number as its own."""
    for row in of_its_step:
        if row.kind == "done":
            return "items" in row.facts
        if row.kind == "raised":
            return "item" in row.facts
    return any(fact.startswith("list[") for fact in opened.facts["inputs"])


def _note_who_was_asked(connection: sa.Connection, rows: list[_Row]) -> None:
    """Once a call was allowed, everyone who had to agree has been asked."""
    allowed = {(row.node, row.facts["item"]) for row in rows if row.kind == "call_allowed"}
    asked: dict[tuple[str, int], list[_Row]] = {}
    for row in rows:
        if row.kind == "call_asked" and (row.node, row.facts["item"]) in allowed:
            asked.setdefault((row.node, row.facts["item"]), []).append(row)
    for group in asked.values():
        group[0].facts["asks"] = [_request(connection, row.facts["request"])[0] for row in group]


def _request(connection: sa.Connection, id: str) -> tuple[list[Any], Any]:
    """Who had to answer it, and the arguments that it showed."""

    def as_data_url(reference: re.Match[str]) -> str:
        data = connection.scalar(
            sa.text("SELECT data FROM attachments WHERE digest = :key"), {"key": reference[2]}
        )
        return f'"data:{reference[1]};base64,{base64.b64encode(data).decode()}"'

    row = connection.execute(sa.text("SELECT terms, content FROM requests WHERE id = :id"), {"id": id}).one()
    terms = json.loads(row.terms)
    who = [terms[name] for name in ("role", "min_authority", "quorum", "not_speaker")]
    return who, json.loads(_ATTACHMENT.sub(as_data_url, row.content)).get("arguments")
