"""Sources, the givers of rules, and the ledger.

What a run wrote is marked as having unknown sources, and each tool that a run had called becomes a source of it.
"""

import base64
import json
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

from blackboard.board import digest

revision = "0009"
down_revision = "0008"

_UNTRUSTED, _AGENT, _MEMBER, _OWNER = range(4)
_UNKNOWN = [["unknown", _UNTRUSTED, ""]]
_WORDLESS = ("", "null", "true", "false", "[]", "{}")
_RESULTS = ("done", "fanned_out", "refined", "kept", "delegated")
_ATTACHMENT = re.compile(r'"\\/([\w/+.-]+):([0-9a-f]{64})"')
_HOLDS_AN_ATTACHMENT = re.compile(r'"media_type": ?"')
_RECORDS = sa.text("SELECT * FROM records WHERE seq > :after ORDER BY seq LIMIT 2000")
_ROWS = sa.text("SELECT * FROM journal WHERE run_id = :run ORDER BY seq")


def upgrade() -> None:
    _change_schema()
    connection = op.get_bind()
    runs = {run.id: run for run in connection.execute(sa.text("SELECT * FROM runs ORDER BY created, id"))}
    starts = {
        run: json.loads(content or "{}")
        for run, content in connection.execute(
            sa.text("SELECT run_id, content FROM journal WHERE kind = 'start'")
        )
    }
    places = _number_turns(connection, runs, starts)
    ledger = _convert_records(connection, starts, places)
    _note_what_was_lifted(connection)
    for run in runs.values():
        root = run
        while root.parent in runs:
            root = runs[root.parent]
        rows = list(connection.execute(_ROWS, {"run": run.id}))
        _add_sources(connection, run, root, rows)
        if root.id in places or root.status in ("running", "waiting", "stopped"):
            _note_requests(connection, root, starts[root.id], rows, ledger)
    if ledger:
        table = sa.table("ledger", *map(sa.column, next(iter(ledger.values()))))
        connection.execute(table.insert(), list(ledger.values()))


def _change_schema() -> None:
    def required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False)

    def partial_index(name: str, table: str, columns: list[str], where: str) -> None:
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))

    op.add_column("records", sa.Column("giver", sa.Integer()))
    op.add_column("records", sa.Column("lifted", sa.Integer()))
    partial_index("prohibitions", "records", ["scope"], "role = 'prohibition'")
    op.add_column("runs", sa.Column("thread", sa.Text()))
    op.add_column("runs", sa.Column("place", sa.Integer()))
    partial_index("runs_by_thread", "runs", ["thread", "place"], "thread IS NOT NULL")
    op.create_table("known_agents", sa.Column("name", sa.Text(), primary_key=True), required("facts"))
    op.create_table(
        "ledger",
        sa.Column("key", sa.Text(), primary_key=True),
        required("seq", sa.BigInteger),
        required("at", sa.Double),
        required("run_id"),
        required("scope", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("thread", sa.Text()),
        sa.Column("place", sa.Integer()),
        sa.Column("requester", sa.Text()),
        required("name"),
        required("effect", sa.Boolean),
        required("in_a_loop", sa.Boolean),
        required("state"),
        sa.Column("arguments", sa.Text()),
        sa.Column("mark", sa.Text()),
        required("origins"),
        sa.Column("request", sa.Text()),
        sa.Column("who", sa.Text()),
    )
    op.create_index("ledger_by_thread", "ledger", ["thread", "state"])
    op.create_index("ledger_by_run", "ledger", ["run_id", "state"])
    op.create_index("ledger_by_request", "ledger", ["request"])


def _person(name: str) -> str:
    return f"who_{digest(name)[:32]}"


def _thread_key(thread: str) -> str:
    return digest("thread", thread)[:32]


def _decoded(connection: sa.Connection, text: str) -> Any:
    def as_data_url(reference: re.Match[str]) -> str:
        data = connection.scalar(
            sa.text("SELECT data FROM attachments WHERE digest = :key"), {"key": reference[2]}
        )
        return f'"data:{reference[1]};base64,{base64.b64encode(data).decode()}"'

    return json.loads(_ATTACHMENT.sub(as_data_url, text))


def _number_turns(connection: sa.Connection, runs: dict[str, Any], starts: dict[str, Any]) -> dict[str, int]:
    places = {}
    so_far = Counter[str]()
    update = sa.text("UPDATE runs SET thread = :thread, place = :place WHERE id = :id")
    for run in runs.values():
        if not run.parent and (thread := starts[run.id].get("thread")):
            so_far[thread] += 1
            places[run.id] = so_far[thread]
            connection.execute(update, {"id": run.id, "thread": _thread_key(thread), "place": places[run.id]})
    return places


class _Seen(NamedTuple):
    """What a later record may take from one that it cites."""

    tenant: str
    giver: list[Any]
    unknown: bool
    speakers: list[str]
    sources: list[str]


def _convert_records(
    connection: sa.Connection, starts: dict[str, Any], places: dict[str, int]
) -> dict[str, Any]:
    """Returns the ledger's entries, by key, as the threads' notes had them."""
    seen: dict[str, _Seen] = {}
    ledger: dict[str, Any] = {}
    update = sa.text(
        "UPDATE records SET origin = :origin, giver = :giver, speaker = :speaker WHERE seq = :seq"
    )
    after = 0
    while rows := connection.execute(_RECORDS, {"after": after}).all():
        after = rows[-1].seq
        changes = []
        for row in rows:
            notes = json.loads(row.origin)
            if "note" in notes:
                _enter(ledger, row, notes["made_for"], _decoded(connection, notes["note"]), places)
            seen[row.id] = _convert_record(row, notes, starts, seen)
            is_a_copy = row.source.startswith("fork_") and not seen[row.id].speakers
            changes.append(
                {
                    "seq": row.seq,
                    "origin": json.dumps(notes, separators=(",", ":")),
                    "giver": seen[row.id].giver[1],
                    "speaker": None if is_a_copy else row.speaker,
                }
            )
        connection.execute(update, changes)
    return ledger


def _convert_record(row: Any, notes: dict[str, Any], starts: dict[str, Any], seen: dict[str, _Seen]) -> _Seen:
    """Changes `notes` in place."""
    supports = notes["supports"]
    first = supports[0]
    tenant = row.scope.partition("/")[0]
    behind = [seen[id] for id in first["evidence"] if id in seen]
    if row.role == "user" and _HOLDS_AN_ATTACHMENT.search(notes.get("parts", "")):
        notes["attached"] = True
    givers = [_giver(support, seen) for support in supports]
    if row.type and row.run_id:
        first["run"] = row.run_id
        givers[0] = _requester(starts.get(row.run_id), givers[0])
    if row.source.startswith("fork_") and any(one.tenant != tenant for one in behind):
        first["speakers"] = []
        givers[0] = [None, givers[0][1]]
    elif row.type and not row.source.startswith("fork_"):
        _credit_only_what_is_cited(first, seen)
    for support, giver in zip(supports, givers, strict=True):
        if giver != _own_giver(support):
            support["giver"] = giver
    by_a_run = bool(row.run_id) and row.role != "user"
    if by_a_run or any(one.unknown for one in behind):
        first["origins"] = _UNKNOWN
    if "made_for" in notes:
        requester = [_person(notes.pop("made_for")), row.authority, ""]
        first["origins"] = [*_UNKNOWN, requester, [row.id, min(notes.pop("made_from"), _OWNER), ""]]
    unknown = "origins" in first and not any(support["confirms"] for support in supports)
    speakers = [name for support in supports for name in support["speakers"]]
    sources = [name for support in supports for name in support["sources"]]
    return _Seen(tenant, max(givers, key=lambda giver: giver[1]), unknown, speakers, sources)


def _own_giver(support: dict[str, Any]) -> list[Any]:
    return [next(iter(support["speakers"]), None), support["authority"]]


def _giver(support: dict[str, Any], seen: dict[str, _Seen]) -> list[Any]:
    cited = (
        seen[id].giver for id in support["evidence"] if id in seen and id not in support.get("advice", ())
    )
    return max([_own_giver(support), *cited], key=lambda giver: giver[1])


def _requester(start: dict[str, Any] | None, cited: list[Any]) -> list[Any]:
    """If the run is gone, it is whoever spoke in its thread. With no such person, it may have been an owner."""
    if start and start.get("by"):
        return list(start["by"][:2])
    if not start and cited[0] is not None:
        return cited
    return [None, _OWNER]


def _credit_only_what_is_cited(support: dict[str, Any], seen: dict[str, _Seen]) -> None:
    cited = [id for id in support["evidence"] if id not in support.get("advice", ())]
    if support.get("advice") and all(id in seen for id in cited):
        support["speakers"] = list(dict.fromkeys(name for id in cited for name in seen[id].speakers))
        support["sources"] = list(dict.fromkeys(name for id in cited for name in seen[id].sources))


def _enter(
    ledger: dict[str, Any], row: Any, requester: str, note: dict[str, Any], places: dict[str, int]
) -> None:
    if "state" not in note:
        return
    entry = _entry(note["about"], row.run_id, row.scope, row.created) | {"seq": row.seq}
    ledger.setdefault(note["about"], entry).update(
        thread=_thread_key(row.source.removeprefix("thread:")),
        place=places.get(row.run_id),
        requester=_person(requester),
        name=note["name"],
        state=note["state"],
        arguments=json.dumps(note["arguments"]),
        mark=digest(note["name"], note["arguments"])[:32],
        request=note.get("request"),
    )


def _entry(key: str, run_id: str, scope: str, at: float) -> dict[str, Any]:
    empty = dict.fromkeys(
        ("thread", "place", "requester", "name", "state", "arguments", "mark", "request", "who")
    )
    known = {
        "key": key,
        "seq": 0,
        "at": at,
        "run_id": run_id,
        "scope": scope,
        "origins": json.dumps(_UNKNOWN),
    }
    return empty | known | {"effect": True, "in_a_loop": False}


def _note_what_was_lifted(connection: sa.Connection) -> None:
    """A rule that a person revoked or replaced is not in doubt."""
    endings = "SELECT kind, subject, facts, actor FROM audit WHERE kind IN ('revoke', 'supersede', 'rescind')"
    for kind, subject, text, actor in connection.execute(sa.text(endings)).all():
        facts = json.loads(text)
        for root in facts.get("roots", [subject]):
            if kind == "supersede":
                _lift(connection, root, _authority_to_replace(connection, facts.get("by", "")), None)
            elif kind == "rescind":
                _lift(connection, root, _OWNER, actor)
            else:
                # All that is known of the revoker's authority is that it was enough for what they revoked.
                least = connection.scalar(
                    sa.text("SELECT authority FROM records WHERE id = :id"), {"id": root}
                )
                for id in (root, *_citing(connection, [root])):
                    _lift(connection, id, least, actor)
    # These came too late to hold their keys.
    outdated = "state = 'superseded' AND ended = created AND run_id IS NULL AND source NOT LIKE 'file:%'"
    connection.execute(sa.text(f"UPDATE records SET lifted = authority WHERE lifted IS NULL AND {outdated}"))


def _lift(connection: sa.Connection, id: str, authority: int | None, actor: str | None) -> None:
    ended = sa.text("SELECT * FROM records WHERE id = :id AND type IS NOT NULL AND ended IS NOT NULL")
    if authority is None or (row := connection.execute(ended, {"id": id}).first()) is None:
        return
    first = json.loads(row.origin)["supports"][0]
    if actor and actor == first.get("giver", _own_giver(first))[0]:
        authority = max(authority, row.giver)
    update = sa.text("UPDATE records SET lifted = :authority WHERE id = :id")
    connection.execute(update, {"id": id, "authority": max(authority, row.lifted or 0)})


def _authority_to_replace(connection: sa.Connection, successor: str) -> int | None:
    row = connection.execute(sa.text("SELECT * FROM records WHERE id = :id"), {"id": successor}).first()
    if row is None or row.run_id or row.state == "revoked" or row.source.startswith(("file:", "fork_")):
        return None
    return None if row.authority == _AGENT else int(row.authority)


def _citing(connection: sa.Connection, roots: list[str]) -> Iterator[str]:
    """The memories that cite these very words, and the copies that forks made."""
    children = sa.text(
        "SELECT id, source FROM edges JOIN records ON records.id = child WHERE parent = :id AND kind = 'derived'"
    )
    for root in roots:
        for id, source in connection.execute(children, {"id": root}).all():
            if root.startswith("obs_") or source.startswith("fork_"):
                yield id
                yield from _citing(connection, [id])


def _add_sources(connection: sa.Connection, run: Any, root: Any, rows: list[Any]) -> None:
    """The first result of each tool in a step stands for all of them."""
    known = set[tuple[str, str]]()
    under_llm = defaultdict[str, list[str]](list)
    by_model = {row.node for row in rows if row.kind in ("call", "loop")}
    confirmed = {row.node for row in rows if row.kind == "confirmed" and "grant" in json.loads(row.facts)}
    update = sa.text("UPDATE journal SET facts = :facts WHERE run_id = :run AND seq = :seq")
    for row in rows:
        facts = json.loads(row.facts)
        tools: list[str] = []
        if row.kind == "start" and root.status not in ("running", "waiting"):
            facts["only_memory_counted"] = True
        elif row.kind == "input" and _HOLDS_AN_ATTACHMENT.search(row.content or ""):
            facts["sources"] = [[f"attachment_{secrets.token_hex(8)}", _UNTRUSTED, ""]]
        elif row.kind == "call":
            under_llm[row.node] += (call[0] for call in json.loads(row.content or "{}").get("calls", ()))
        elif row.kind == "tool_result" and facts["ran"]:
            result = json.loads(row.content or '{"text": "erased"}')
            tools = [facts["tool"]] if result.get("parts") or result["text"] not in _WORDLESS else []
        elif row.kind in (*_RESULTS, "item", "round"):
            tools = under_llm.pop(row.node, [])
        if row.kind in _RESULTS and (row.node in by_model or row.kind in ("kept", "delegated")):
            facts["by_model"] = True
        if row.kind in _RESULTS and row.node in confirmed:
            facts["gated"] = True
        for tool in tools:
            if (row.node, tool) not in known:
                known.add((row.node, tool))
                record = _add_result(connection, root, row, tool)
                facts.setdefault("sources", []).append([f"result:{run.agent}/{tool}", _UNTRUSTED, record])
        if facts != json.loads(row.facts):
            connection.execute(update, {"run": run.id, "seq": row.seq, "facts": json.dumps(facts)})


def _add_result(connection: sa.Connection, root: Any, row: Any, tool: str) -> str:
    id = f"obs_{secrets.token_hex(8)}"
    notes = {
        "supports": [{"authority": _UNTRUSTED, "speakers": [tool]}],
        "role": "result",
        "row": [row.run_id, row.seq] if row.kind == "tool_result" else None,
    }
    columns = {
        **dict.fromkeys(("authority", "giver", "importance", "length"), 0),
        **dict.fromkeys(("id", "fingerprint"), id),
        **dict.fromkeys(("at", "created"), row.at),
        **dict.fromkeys(("text", "terms"), ""),
        "scope": root.scope,
        "source": f"tool:{tool}",
        "origin": json.dumps(notes),
        "confidence": 1.0,
        "state": "live",
        "run_id": root.id,
        "hidden": True,
        "role": "result",
    }
    connection.execute(sa.table("records", *map(sa.column, columns)).insert(), columns)
    connection.execute(
        sa.text("INSERT INTO edges VALUES (:id, :run, 'advised')"), {"id": id, "run": f"{root.id}/sources"}
    )
    if connection.dialect.name == "sqlite":
        indexed = "INSERT INTO record_terms(rowid, terms) SELECT seq, terms FROM records WHERE id = :id"
        connection.execute(sa.text(indexed), {"id": id})
    return id


def _note_requests(
    connection: sa.Connection, root: Any, start: dict[str, Any], rows: list[Any], ledger: dict[str, Any]
) -> None:
    """For an unfinished run or a thread's turn: who may answer its questions, and the calls that were denied."""
    for row in (row for row in rows if row.kind in ("asked", "call_asked")):
        facts = json.loads(row.facts)
        request = connection.execute(
            sa.text("SELECT * FROM requests WHERE id = :id"), {"id": facts["request"]}
        ).one()
        terms = json.loads(request.terms)
        if start.get("by") and request.kind == "value" and request.state == "open" and not terms["role"]:
            _keep_for_the_requester(connection, request, terms, start["by"][0])
        key = digest(row.node, facts.get("item"))[:32]
        is_denied = request.state in ("denied", "expired")
        if row.kind != "call_asked" or not (is_denied or key in ledger):
            continue
        entry = ledger.setdefault(key, _entry(key, root.id, root.scope, row.at))
        who = [terms[name] for name in ("role", "min_authority", "quorum", "not_speaker")]
        entry.update(name=facts["tool"], who=json.dumps(who), in_a_loop=facts["tool"] != facts["step"])
        if request.state == "approved" and entry["thread"]:
            _settle_nos(ledger, entry)
        if is_denied:
            mark = digest(facts["tool"], _decoded(connection, request.content).get("arguments"))[:32]
            entry.update(state="denied", request=request.id, mark=mark, effect=facts["effect"])


def _settle_nos(ledger: dict[str, Any], approved: dict[str, Any]) -> None:
    for entry in ledger.values():
        if entry["state"] == "denied" and all(
            entry[one] == approved[one] for one in ("thread", "name", "who")
        ):
            entry["state"] = "overruled"


def _keep_for_the_requester(
    connection: sa.Connection, request: Any, terms: dict[str, Any], name: str
) -> None:
    terms = terms | {"min_authority": _MEMBER, "requester": _person(name), "or_requester": True}
    content = json.loads(request.content) | {"requester": name}
    connection.execute(
        sa.text("UPDATE requests SET terms = :terms, content = :content WHERE id = :id"),
        {"id": request.id, "terms": json.dumps(terms), "content": json.dumps(content)},
    )
