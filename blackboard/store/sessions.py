"""The `console_sessions` table: who is signed in. It holds the digest of each cookie, never the cookie."""

import json
from dataclasses import dataclass

from sqlalchemy import select

from ..board import to_json
from ._database import Tx
from .tables import sessions

S = sessions.c


@dataclass(frozen=True)
class StoredSession:
    """A sign-in. It has the digest of the token that began it, or the groups that an identity provider gave."""

    digest: str
    name: str
    token: str | None
    groups: list[str] | None
    expires: float


def create(tx: Tx, session: StoredSession) -> None:
    tx.run(sessions.delete().where(S.expires <= tx.now))
    tx.run(
        sessions.insert(),
        **vars(session) | {"groups": None if session.groups is None else to_json(session.groups)},
    )


def find(tx: Tx, digest: str) -> StoredSession | None:
    """The session, or None if it has expired."""
    row = tx.one(select(sessions).where(S.digest == digest, S.expires > tx.now))
    if row is None:
        return None
    return StoredSession(row.digest, row.name, row.token, row.groups and json.loads(row.groups), row.expires)


def end(tx: Tx, digest: str) -> None:
    tx.run(sessions.delete().where(S.digest == digest))


def end_all_of(tx: Tx, name: str) -> None:
    tx.run(sessions.delete().where(S.name == name))
