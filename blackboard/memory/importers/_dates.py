"""The dates that files give themselves. One that could be read in two ways, such as 03/04/2026, is not read."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

from ...board import moment

_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d")
_IN_A_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./])(\d\d)\2(\d\d)(?!\d)")
_LINE = re.compile(r"^[-*_ ]*date[*_]*:[*_ ]*(.+)$", re.IGNORECASE | re.MULTILINE)
_SECONDS = re.compile(r"\d{10}(\.\d+)?|\d{13}", re.ASCII)
_FIRST_LINES = 15
# Seconds since 1970, from 2001 to 2286. A smaller number is more likely a year or a count.
_EPOCH = 1e9, 1e10


def parse_date(value: object) -> datetime | None:
    found = _parse(value)
    # In the first and last year that Python knows, a change of time zone can overflow.
    if found and 1 < found.year < 9999:
        return found
    return found and found.replace(tzinfo=UTC)


def _parse(value: object) -> datetime | None:
    if isinstance(value, date):
        if isinstance(value, datetime):
            return value
        return datetime.combine(value, time())
    if isinstance(value, int | float):
        if abs(value) < 1e15:
            return next(
                (moment(value / unit) for unit in (1, 1000) if _EPOCH[0] <= value / unit < _EPOCH[1]), None
            )
        return None
    if not isinstance(value, str):
        return None
    if _SECONDS.fullmatch(value.strip()):
        return _parse(float(value))
    with suppress(ValueError):
        return datetime.fromisoformat(value.strip())
    plain = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|,", " ", value).split())
    for form in _FORMATS:
        with suppress(ValueError):
            return datetime.strptime(plain, form).replace(tzinfo=UTC)
    return None


def date_line(text: str) -> datetime | None:
    """From a line such as `Date: 2026-03-04` near the top."""
    found = _LINE.search("\n".join(text[:4000].split("\n")[:_FIRST_LINES]))
    return parse_date(found[1].strip("*_ ")) if found else None


def date_in_name(name: str) -> datetime | None:
    found = _IN_A_NAME.findall(name)
    if found:
        return parse_date(f"{found[-1][0]}-{found[-1][2]}-{found[-1][3]}")
    return None
