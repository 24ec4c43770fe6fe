"""A search index that counts terms, splits words by Unicode's rules, and keeps its totals."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from blackboard.store.terms import indexed, part, shelf_of

revision = "0004"
down_revision = "0003"

_OLD_INDEX = {
    "sqlite": ("DROP TRIGGER record_added", "DROP TABLE record_terms"),
    "postgresql": ("DROP INDEX records_by_terms",),
}
_NEW_INDEX = {
    "sqlite": (
        "CREATE VIRTUAL TABLE record_terms USING fts5"
        "(terms, content='records', content_rowid='seq', tokenize='ascii', columnsize=0)",
        "CREATE VIRTUAL TABLE term_occurrences USING fts5vocab(record_terms, instance)",
        "INSERT INTO record_terms(record_terms) VALUES ('rebuild')",
    ),
    "postgresql": ("CREATE INDEX records_by_terms ON records USING gin (string_to_array(terms, ' '))",),
}
_PAGE = sa.text(
    "SELECT seq, scope, type, hidden, text, value, origin FROM records WHERE seq > :after ORDER BY seq LIMIT 2000"
)


def upgrade() -> None:
    connection = op.get_bind()
    for statement in _OLD_INDEX[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    update, after = sa.text("UPDATE records SET terms = :terms, length = :length WHERE seq = :seq"), 0
    while rows := connection.execute(_PAGE, {"after": after}).all():
        new = [
            indexed(_searched(row), row.scope, shelf_of(row.type, row.hidden)) | {"seq": row.seq}
            for row in rows
        ]
        connection.execute(update, new)
        after = rows[-1].seq
    for statement in _NEW_INDEX[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    memories = sa.text("type IS NOT NULL")
    ranked = ["scope", "type", "authority", "importance", "seq"]
    op.create_index("memories_by_rank", "records", ranked, sqlite_where=memories, postgresql_where=memories)
    _count(connection)


def _searched(row: Any) -> str:
    if row.value:
        fields = json.loads(row.value)["data"].items()
        return " ".join(
            [row.text, *(one for name, one in fields if isinstance(one, str) and name != "statement")]
        )
    place = json.loads(row.origin).get("part", {})
    return " ".join([str(place.get("title", "")), str(place.get("heading", "")), row.text])


def _count(connection: sa.Connection) -> None:
    totals = op.create_table(
        "totals",
        sa.Column("part", sa.Text(), primary_key=True),
        sa.Column("authority", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("records", sa.BigInteger(), nullable=False),
        sa.Column("words", sa.BigInteger(), nullable=False),
        sa.Column("erased", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    groups = sa.text(
        "SELECT scope, max(type), hidden, authority, count(*), sum(length) FROM records "
        "GROUP BY scope, type IS NULL, hidden, authority"
    )
    rows = [
        {
            "part": part(scope, shelf_of(type, hidden)),
            "authority": authority,
            "records": n,
            "words": words,
            "erased": 0,
        }
        for scope, type, hidden, authority, n, words in connection.execute(groups)
    ]
    op.bulk_insert(totals, rows)
