"""Requests and grants in one format, with fields for what could be read only from their words or from the audit."""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from blackboard.board import data_with_classes, digest

revision = "0007"
down_revision = "0006"

_PAGE = sa.text("SELECT * FROM requests WHERE id > :after ORDER BY id LIMIT 500")
_UPDATE = sa.text("UPDATE requests SET terms = :terms, content = :content, votes = :votes WHERE id = :id")
_DECIDED = sa.text("SELECT at FROM audit WHERE subject = :id AND kind = 'decide' ORDER BY seq")
_ASKED = sa.text(
    "WITH RECURSIVE family(id, agent) AS (SELECT id, agent FROM runs WHERE id = :run "
    "UNION ALL SELECT runs.id, runs.agent FROM runs JOIN family ON runs.parent = family.id) "
    "SELECT agent, run_id, seq, node, facts FROM journal JOIN family ON family.id = run_id WHERE kind = 'asked'"
)


def upgrade() -> None:
    connection = op.get_bind()
    after = ""
    while rows := connection.execute(_PAGE, {"after": after}).all():
        after = rows[-1].id
        connection.execute(_UPDATE, [_converted(connection, row) for row in rows])
    _name_candidates(connection)


def _converted(connection: sa.Connection, row: Any) -> dict[str, str]:
    terms = json.loads(row.terms)
    votes = json.loads(row.votes)
    content = json.loads(row.content)
    question = content.get("question", "")
    added: dict[str, Any] = {}
    if any("at" not in vote for vote in votes):
        times = connection.scalars(_DECIDED, {"id": row.id}).all()[-len(votes) :]
        votes = [{"at": at} | vote for vote, at in zip(votes, times, strict=True)]
    if not terms.get("agent") and (asked := _asked(connection, row)):
        terms["agent"] = asked.agent
        if "value" in content and _was_corrected(connection, asked, content["value"], terms["quorum"]):
            added["corrected_by"] = votes[0]["by"]
    if "value" in content and "shown" not in content:
        added["shown"] = json.dumps(data_with_classes(content["value"]), ensure_ascii=False)
    if content.get("arguments") is not None and "shown" not in content:
        added["shown"] = json.dumps(content["arguments"], ensure_ascii=False)
    if row.kind == "confirm" and question:
        added["reason"] = question.partition("with these arguments?")[2].strip()
    if row.kind == "outcome" and (key := re.search(r"\(key ([0-9a-f]{32})\) happen\?", question)):
        terms["effect"] = key[1]
    # Joined as text, since reading and writing the JSON would spoil its references to attachments.
    text = f"{json.dumps(added)[:-1]},{row.content[1:]}" if added else row.content
    return {"id": row.id, "terms": json.dumps(terms), "content": text, "votes": json.dumps(votes)}


def _asked(connection: sa.Connection, request: Any) -> Any:
    """The journal's row about the request, in its run or in a delegate's."""
    rows = connection.execute(_ASKED, {"run": request.run_id}).all()
    return next((row for row in rows if json.loads(row.facts)["request"] == request.id), None)


def _was_corrected(connection: sa.Connection, asked: Any, value: dict[str, Any], quorum: int) -> bool:
    """Format 0001 wrote a correction over the proposed value, of which the journal has a digest."""
    facts = json.loads(asked.facts)
    value = {name: part for name, part in value.items() if name != "homes"}
    if digest(asked.node, value)[:8] == facts["offer"]:
        return False
    if quorum > 1:
        # One approver may have agreed to a value that they never saw. Without the digest, it is asked again.
        update = sa.text("UPDATE journal SET facts = :facts WHERE run_id = :run AND seq = :seq")
        connection.execute(
            update, {"facts": json.dumps(facts | {"offer": ""}), "run": asked.run_id, "seq": asked.seq}
        )
    return True


def _name_candidates(connection: sa.Connection) -> None:
    """A standing yes ends with the memory that its rule judged. The audit says which of its memories that was."""
    unnamed = "SELECT id, rule, memories FROM grants WHERE candidate IS NULL AND standing IS NOT NULL"
    if not (grants := connection.execute(sa.text(unnamed)).all()):
        return
    verdicts = map(json.loads, connection.scalars(sa.text("SELECT facts FROM audit WHERE kind = 'verdict'")))
    judged = {(facts["step"], facts.get("memory")) for facts in verdicts}
    for id, rule, memories in grants:
        if found := [memory for memory in json.loads(memories) if (rule, memory) in judged]:
            update = sa.text("UPDATE grants SET candidate = :memory WHERE id = :id")
            connection.execute(update, {"id": id, "memory": found[0]})
