"""Where SQL and its guarantees differ between the two databases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Executable, func, text
from sqlalchemy.dialects import postgresql, sqlite

from ..board import to_json


@dataclass(frozen=True, eq=False)
class Dialect:
    one_writer: bool
    """Every write excludes all others, so no lock needs to be taken for a tenant."""
    insert: Callable[..., Any]
    """Makes an `INSERT` that takes `ON CONFLICT`."""
    position: Callable[..., Any]
    """The SQL function that finds a text inside another."""
    as_list: Callable[[Sequence[str]], object]
    """Makes a list fit to be one bound value."""
    term_occurrences: Executable
    index_new_records: Executable | None
    """Adds the records after `:seq` and up to `:last` to the full-text index, unless the database does so by itself."""
    renumber: Executable | None
    """Makes new records' numbers follow those that were copied in, unless they do so by themselves."""
    has_extensions: bool
    """It may have pgvector."""


SQLITE = Dialect(
    one_writer=True,
    insert=sqlite.insert,
    position=func.instr,
    as_list=to_json,
    term_occurrences=text(
        "SELECT term, group_concat(doc) AS seqs FROM term_occurrences "
        "WHERE term IN (SELECT value FROM json_each(:terms)) GROUP BY term"
    ),
    # A trigger would make FTS5 write a segment for each row.
    index_new_records=text(
        "INSERT INTO record_terms(rowid, terms) SELECT seq, terms FROM records WHERE seq > :seq AND seq <= :last"
    ),
    renumber=None,
    has_extensions=False,
)
POSTGRES = Dialect(
    one_writer=False,
    insert=postgresql.insert,
    position=func.strpos,
    as_list=list,
    term_occurrences=text(
        "SELECT term, string_agg(CAST(seq AS text), ',') AS seqs "
        "FROM records, unnest(string_to_array(terms, ' ')) term "
        "WHERE string_to_array(terms, ' ') && CAST(:terms AS text[]) AND term = ANY(CAST(:terms AS text[])) "
        "GROUP BY term"
    ),
    index_new_records=None,
    renumber=text("SELECT setval(pg_get_serial_sequence('records', 'seq'), max(seq)) FROM records"),
    has_extensions=True,
)
DIALECTS = (SQLITE, POSTGRES)
