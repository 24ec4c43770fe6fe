"""Move a deployment from one database to another."""

from sqlalchemy import func, select

from ..board import InputError
from . import audit, index
from ._database import Database
from ._locks import EVERYWHERE
from .tables import metadata


def copy_database(source: Database, target: Database) -> str:
    """Copy every row into an empty database, all or nothing. Returns the audit head that both then share."""
    if source.name == target.name:
        raise InputError("The source and the target are the same database. Name an empty one as the target.")
    head = audit.verify(source)
    with source.write(EVERYWHERE) as reading, target.write(EVERYWHERE) as writing:
        reading.allow_pauses(0)
        writing.allow_pauses(0)
        for table in metadata.sorted_tables:
            if writing.run(select(func.count()).select_from(table)).scalar():
                raise InputError(
                    f"The database {target.name} already holds {table.name}. Copy into an empty one."
                )
            for rows in reading.connection.execute(select(table)).mappings().partitions(2000):
                writing.many(table.insert(), [dict(row) for row in rows])
        index.add_between(writing, 0)
        if writing.dialect.renumber is not None:
            writing.run(writing.dialect.renumber)
    return audit.verify(target, head)
