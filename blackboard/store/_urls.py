"""Where a database is, and how to name it in a message without giving away its password."""

import os
import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ..board import InputError

_SECRET = re.compile("pass(word)?$|secret|token", re.IGNORECASE)
_MALFORMED = "The database URL is malformed. Write postgresql://user@host/name, and percent-encode any @ in a password."


def url_of(where: str | os.PathLike[str] | None) -> URL:
    if where is None:
        return URL.create("sqlite")
    if not isinstance(where, str | os.PathLike) or not (place := os.fspath(where)):
        what = repr(where) if isinstance(where, str) else f"A {type(where).__name__}"
        raise InputError(f"{what} is not a database. Pass a path or a URL, or nothing to keep no file.")
    if "://" not in place:
        if re.search(r"(^|[\s?&])password\s*=|^postgres(ql)?:", place):
            raise InputError(_MALFORMED)
        path = place if place == ":memory:" else os.path.abspath(os.path.expanduser(place))
        return URL.create("sqlite", database=path)
    try:
        url = make_url(place)
    except (ArgumentError, ValueError):
        # Their own messages can quote the URL.
        raise InputError(_MALFORMED) from None
    if "@" in (url.host or ""):
        raise InputError(_MALFORMED)
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(f"{url.get_backend_name()} is not supported. Use a SQLite path or postgresql://.")
    return url


def shown(url: URL) -> str:
    if url.get_backend_name() == "sqlite":
        return url.database or "memory"
    hidden = {key: "***" for key in url.query if _SECRET.search(key)}
    return url.update_query_dict(hidden).render_as_string().replace("%2A%2A%2A", "***")
