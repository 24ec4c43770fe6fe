"""One record, as a file describes it."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ...board import InputError, moment, printable
from ._dates import date_in_name, date_line, parse_date
from ._sections import sections

log = logging.getLogger("blackboard.memory")
_NAMED = 10
_TIMES = ("at", "date", "created_at", "created", "ts", "timestamp")


@dataclass(frozen=True)
class Item:
    """One record as a file describes it. `where` names the file and line, for errors."""

    where: str
    name: str
    text: str
    fields: dict[str, Any]
    saved: datetime
    path: Path
    line: int = 1
    heading: str = ""
    whole: str | None = None
    """For a part of a long note, all of that file's text."""
    is_a_note: bool = False

    def string(self, name: str) -> str | None:
        value = self.fields.get(name)
        if isinstance(value, dict | list):
            raise InputError(f"{name} must be text")
        return None if value in (None, "") else str(value)

    def time(self, name: str) -> datetime | None:
        if (value := self.fields.get(name)) in (None, ""):
            return None
        if (found := parse_date(value)) is None:
            raise InputError(f"{name} is {value!r}; write a date such as 2026-03-01")
        return found

    def said_at(self, *, is_a_memory: bool) -> datetime | None:
        """When the file says that it was written, if it does. A memory's date decides its key, so it must be right."""
        if is_a_memory and (stated := self.time("at") or self.time("date")):
            return stated
        for name in _TIMES:
            if (value := self.fields.get(name)) not in (None, ""):
                if stated := parse_date(value):
                    return stated
                unused = (
                    f"{self.where}: {name} is {value!r}, so it was not used. Write a date such as 2026-03-01."
                )
                log.warning(printable(unused))
        return (date_line(self.whole or self.text) if self.is_a_note else None) or date_in_name(self.name)

    @property
    def names(self) -> str:
        """What someone may look for a note by, apart from its text."""
        if not self.is_a_note:
            return ""
        given = (self.fields.get(name) for name in ("name", "description", "aliases"))
        return "\n".join([self.name.removesuffix(self.path.suffix), *map(str, filter(None, given))])

    def parts(self) -> list["Item"]:
        """A long note is cut at its headings."""
        found = sections(self.text) if self.is_a_note else []
        if len(found) < 2:
            return [self]
        return [
            replace(self, text=one.text, line=self.line + one.line, heading=one.heading, whole=self.text)
            for one in found
        ]


def saved_at(path: Path) -> datetime:
    return moment(path.stat().st_mtime)


def name_passed_over(place: Path, passed_over: list[str], remedy: str) -> None:
    if passed_over:
        more = f", and {len(passed_over) - _NAMED} more" if len(passed_over) > _NAMED else ""
        log.warning(
            printable(f"In {place} these were passed over: {', '.join(passed_over[:_NAMED])}{more}. {remedy}")
        )
