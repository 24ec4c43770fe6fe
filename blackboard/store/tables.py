"""The schema. Times are seconds since the epoch; structured columns hold JSON text."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    BindParameter,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    and_,
    false,
    or_,
    text,
    true,
)

metadata = MetaData()
# Byte order on PostgreSQL too, so that a range of scopes means the same on both databases.
_Path = Text().with_variant(Text(collation="C"), "postgresql")
_IS_PROHIBITION = text("role = 'prohibition'")
_LEARNED = text("learned_from IS NOT NULL")
_UNLEARNED = text("unlearned IS NOT NULL")
_IN_LINE = text("turn_state IS NOT NULL")
_WAKES = text("wakes_at IS NOT NULL")
LEFT_STOPPED = text("status = 'stopped' AND holder IS NOT NULL")
_IN_A_THREAD = text("thread IS NOT NULL")


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def under(column: Any, scope: str | BindParameter[str]) -> ColumnElement[bool]:
    """The scope and all narrower ones. "0" is the character after "/", so no pattern needs escaping."""
    return or_(column == scope, and_(column >= scope + "/", column < scope + "0"))


records = Table(
    "records",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("type", Text),
    _required("scope", _Path),
    Column("key", Text),
    Column("subject", Text),
    _required("text"),
    Column("value", Text),
    _required("source"),
    Column("speaker", Text),
    Column("turn", Integer),
    _required("origin"),
    _required("authority", Integer),
    _required("confidence", Double),
    _required("importance", Double),
    _required("at", Double),
    _required("created", Double),
    Column("expires", Double),
    Column("ended", Double),
    _required("state"),
    _required("fingerprint"),
    Column("run_id", Text),
    _required("terms"),
    _required("length", Integer),
    Column("doubts", Text),
    Column("hidden", Boolean, nullable=False, server_default=false()),
    Column("role", Text),
    Column("file", Text),
    Column("folder", Text),
    Column("barred", Integer),
    Column("giver", Integer),
    Column("lifted", Integer),
    Column("learned_from", Text),
    Column("unlearned", Text),
    Index("learned", "learned_from", "scope", sqlite_where=_LEARNED, postgresql_where=_LEARNED),
    Index("unlearned", "unlearned", "scope", sqlite_where=_UNLEARNED, postgresql_where=_UNLEARNED),
    Index("records_by_type", "scope", "type", "key"),
    Index("records_by_turn", "source", "scope", "turn"),
    Index("records_by_weight", "scope", "importance", "length"),
    Index(
        "memories_by_rank",
        *("scope", "type", "authority", "importance", "seq"),
        sqlite_where=text("type IS NOT NULL"),
        postgresql_where=text("type IS NOT NULL"),
    ),
    Index("prohibitions", "scope", sqlite_where=_IS_PROHIBITION, postgresql_where=_IS_PROHIBITION),
    Index("records_by_speaker", "speaker"),
    Index("records_by_fingerprint", "fingerprint"),
)

totals = Table(
    "totals",
    metadata,
    Column("part", Text, primary_key=True),
    Column("authority", Integer, primary_key=True, autoincrement=False),
    _required("records", BigInteger),
    _required("words", BigInteger),
    _required("erased", BigInteger),
    sqlite_with_rowid=False,
)

vectors = Table(
    "vectors",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    _required("vector", LargeBinary),
)

forks = Table(
    "forks",
    metadata,
    Column("id", Text, primary_key=True),
    _required("lineage"),
    _required("successor"),
    _required("predecessors"),
    _required("traits"),
    _required("created", Double),
)

edges = Table(
    "edges",
    metadata,
    Column("parent", Text, primary_key=True),
    Column("child", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Index("edges_by_child", "child"),
    sqlite_with_rowid=False,
)

grants = Table(
    "grants",
    metadata,
    Column("id", Text, primary_key=True),
    _required("run_id"),
    _required("rule"),
    _required("scope", _Path),
    Column("value", Text),
    _required("memories"),
    _required("approvers"),
    _required("authority", Integer),
    _required("reason"),
    _required("skips"),
    Column("standing", Text),
    _required("created", Double),
    Column("expires", Double),
    _required("state"),
    Column("candidate", Text),
    Index("grants_by_standing", "standing"),
    Index("grants_by_run", "run_id", "state", "expires"),
)

requests = Table(
    "requests",
    metadata,
    Column("id", Text, primary_key=True),
    _required("run_id"),
    _required("scope", _Path),
    _required("kind"),
    _required("step"),
    _required("terms"),
    _required("content"),
    _required("created", Double),
    Column("deadline", Double),
    _required("state"),
    _required("votes"),
    Column("answer", Text),
    Index("requests_by_state", "state", "created"),
    Index("requests_by_run", "run_id"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("agent"),
    _required("scope", _Path),
    Column("parent", Text),
    _required("status"),
    Column("reason", Text),
    _required("created", Double),
    _required("updated", Double),
    _required("epoch", Integer),
    Column("holder", Text),
    Column("leased_until", Double),
    _required("purge", Boolean),
    _required("erased", Boolean),
    Column("kept", Boolean, nullable=False, server_default=true()),
    Column("thread", Text),
    Column("place", Integer),
    Column("turn_state", Text),
    Column("told", Integer, nullable=False, server_default="0"),
    Column("wakes_at", Double),
    Index("runs_by_waking", "wakes_at", sqlite_where=_WAKES, postgresql_where=_WAKES),
    Index("runs_in_line", "thread", "scope", sqlite_where=_IN_LINE, postgresql_where=_IN_LINE),
    Index("runs_by_thread", "thread", "place", sqlite_where=_IN_A_THREAD, postgresql_where=_IN_A_THREAD),
    Index("runs_by_parent", "parent"),
    Index("runs_by_age", "created"),
    Index("runs_by_status", "status", "created"),
    Index("runs_by_scope", "scope", "created"),
    Index("runs_left_stopped", "status", "holder", sqlite_where=LEFT_STOPPED, postgresql_where=LEFT_STOPPED),
)

journal = Table(
    "journal",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    _required("kind"),
    _required("at", Double),
    _required("node"),
    _required("facts"),
    Column("content", Text),
)

ledger = Table(
    "ledger",
    metadata,
    Column("key", Text, primary_key=True),
    _required("seq", BigInteger),
    _required("at", Double),
    _required("run_id"),
    _required("scope", _Path),
    Column("thread", Text),
    Column("place", Integer),
    Column("requester", Text),
    _required("name"),
    _required("effect", Boolean),
    _required("in_a_loop", Boolean),
    _required("state"),
    Column("arguments", Text),
    Column("mark", Text),
    _required("origins"),
    Column("request", Text),
    Column("who", Text),
    Index("ledger_by_thread", "thread", "state"),
    Index("ledger_by_run", "run_id", "state"),
    Index("ledger_by_request", "request"),
)

agents = Table("known_agents", metadata, Column("name", Text, primary_key=True), _required("facts"))

attachments = Table(
    "attachments",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("data", LargeBinary),
)

attachment_uses = Table(
    "attachment_uses",
    metadata,
    _required("owner"),
    _required("place"),
    _required("digest"),
    Index("attachment_uses_by_owner", "owner"),
    Index("attachment_uses_by_digest", "digest"),
)

audit = Table(
    "audit",
    metadata,
    Column("lane", Integer, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    _required("at", Double),
    _required("kind"),
    _required("subject"),
    _required("facts"),
    _required("digest"),
    _required("hash"),
    Column("salt", Text),
    Column("actor", Text),
    Column("content", Text),
    Index("audit_by_subject", "subject"),
    Index("audit_by_actor", "actor"),
)

sessions = Table(
    "console_sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("name"),
    Column("token", Text),
    Column("groups", Text),
    _required("expires", Double),
)

outbox = Table(
    "notice_outbox",
    metadata,
    Column("subject", Text, primary_key=True),
    _required("attempts", Integer),
    Column("due", Double),
)

SEARCH_INDEX = {
    "sqlite": (
        "CREATE VIRTUAL TABLE record_terms USING fts5"
        "(terms, content='records', content_rowid='seq', tokenize='ascii', columnsize=0)",
        "CREATE VIRTUAL TABLE term_occurrences USING fts5vocab(record_terms, instance)",
        "CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN "
        "INSERT INTO record_terms(record_terms, rowid, terms) VALUES ('delete', old.seq, old.terms); END",
    ),
    "postgresql": ("CREATE INDEX records_by_terms ON records USING gin (string_to_array(terms, ' '))",),
}
