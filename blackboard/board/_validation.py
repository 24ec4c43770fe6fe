"""Checks on the plain values that callers pass in."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ._errors import InputError

Clock = Callable[[], datetime]

# Three of these must fit one entry of a PostgreSQL index.
MAX_LABEL = 800
MAX_TEXT = 1_000_000
_MAX_SECONDS = 1000 * 365 * 86400
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def validate_label(value: object, what: str) -> str:
    """A name, key, source or id: one short line."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} must be a non-empty string, not {value!r}.")
    if (size := len(value.encode(errors="replace"))) > MAX_LABEL:
        raise InputError(f"{what} takes {size:,} bytes. Shorten it to {MAX_LABEL}.")
    if _CONTROL.search(value):
        raise InputError(f"{what} holds a control character: {value!r}. Remove it.")
    return value


def validate_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    if len(value) > MAX_TEXT:
        raise InputError(
            f"{what} has {len(value):,} characters. Split it into parts of at most {MAX_TEXT:,}."
        )
    if _UNSTORABLE.search(value):
        raise InputError(f"{what} holds a NUL or a lone surrogate, so it is not text. Decode it first.")
    return value


def printable(text: str) -> str:
    """`text` with whatever could drive a terminal or disguise its order spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def validate_fraction(value: float, what: str) -> float:
    if not is_amount(value) or value > 1:
        raise InputError(f"{what} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def validate_count(value: object, what: str, least: int = 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"{what} must be a whole number of {least} or more, not {value!r}.")
    return value


def seconds(span: timedelta | float | None, what: str) -> float | None:
    if span is None:
        return None
    length = span.total_seconds() if isinstance(span, timedelta) else span
    if not is_amount(length) or not 0 < length <= _MAX_SECONDS:
        raise InputError(f"{what} must be a positive timedelta or seconds, under 1,000 years, not {span!r}.")
    return float(length)


def timestamp(at: datetime, what: str = "A time") -> float:
    """A time with no zone counts as UTC, so that every machine reads it alike."""
    if not isinstance(at, datetime):
        raise InputError(f"{what} must be a datetime, not {at!r}.")
    return (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()


def wake_time(at: datetime, what: str) -> float:
    if isinstance(at, datetime) and not 1970 < at.year < 9000:
        raise InputError(f"{what} must lie between the years 1971 and 8999, not {at!r}.")
    return timestamp(at, what)


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def system_clock() -> datetime:
    return datetime.now(UTC)
