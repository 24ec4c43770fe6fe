"""Bring a database to this release's format, or refuse it."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, make_url, select
from sqlalchemy.schema import CreateIndex, CreateTable

from ..board import StoreError
from .tables import SEARCH_INDEX, metadata

REVISIONS = tuple(f"{n:04}" for n in range(1, 15))
VERSION = Table("blackboard_version", MetaData(), Column("version_num", String(32), primary_key=True))


def refuse_foreign_file(driver: sqlite3.Connection, name: str) -> None:
    """Before anything is written to a SQLite file, its journal mode included."""
    present = [
        row[0] for row in driver.execute("SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite%'")
    ]
    if present and VERSION.name not in present:
        raise StoreError(
            f"The file {name} is another program's database, with the table {present[0]!r}. "
            "Name a new file. Nothing was changed."
        )


def is_current(connection: Connection, name: str) -> bool:
    if not inspect(connection).has_table(VERSION.name):
        return False
    found = connection.scalar(select(VERSION.c.version_num))
    if found not in REVISIONS:
        raise StoreError(
            f"The database {name} has format {found}, from a newer release; this one reads up to "
            f"{REVISIONS[-1]}. Upgrade typed-blackboard. Nothing was changed."
        )
    return bool(found == REVISIONS[-1])


def require_current(found: str, name: str) -> None:
    if found != REVISIONS[-1]:
        raise StoreError(
            f"The database {name} was moved to format {found} after this process opened it, so it may write no more. "
            "Upgrade typed-blackboard, and start it again. Nothing was changed."
        )


def prepare(connection: Connection, name: str) -> None:
    if is_current(connection, name):
        return
    present = set(inspect(connection).get_table_names())
    if VERSION.name in present:
        migrate(connection)
        return
    # An application may keep its own tables in the same PostgreSQL database.
    if clash := sorted(present & set(metadata.tables)):
        raise StoreError(f"The database {name} has another program's table {clash[0]!r}. Use an empty one.")
    # Equal to running every migration, which a test holds, and it spares importing Alembic.
    for statement in _definitions(connection.dialect.name):
        connection.exec_driver_sql(statement)
    connection.execute(VERSION.insert().values(version_num=REVISIONS[-1]))


@cache
def _definitions(name: str) -> list[str]:
    dialect = make_url(f"{name}://").get_dialect()()
    tables = [*metadata.sorted_tables, VERSION]
    indexes = sorted(
        (index for table in tables for index in table.indexes), key=lambda index: str(index.name)
    )
    parts: list[Any] = [*map(CreateTable, tables), *map(CreateIndex, indexes)]
    return [*(str(part.compile(dialect=dialect)) for part in parts), *SEARCH_INDEX[name]]


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION.name})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
