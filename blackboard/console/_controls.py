"""A form's controls, and the value that they hold.

A field that was left as it was shown keeps its value exactly, so a correction changes only what a person changed.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from typing import Any, Literal

from pydantic import ValidationError

from ..board import InputError, parse_json, printable

ABSENT: Any = object()
Kind = Literal["text", "integer", "number", "number or text", "choice", "lines", "json", "group"]


@dataclass
class Input:
    """One control, or a group of them for a nested model. `name` is its path, with dots."""

    name: str
    key: str
    label: str
    kind: Kind
    hint: str = ""
    required: bool = False
    nullable: bool = False
    start: Any = ABSENT
    choices: list[Any] = field(default_factory=list)
    parts: list["Input"] = field(default_factory=list)
    typed: str | None = None
    error: str = ""
    format: str = ""
    is_prose: bool = False
    """It gets a box of several lines, even while it is empty."""

    @property
    def text(self) -> str:
        """What the control shows. A group that may be left out shows "include" or "omit"."""
        if self.typed is not None:
            return self.typed
        if self.has_switch and any(part.changed for part in self.parts):
            return "include"
        return self._start_text

    @property
    def has_switch(self) -> bool:
        return self.kind == "group" and self.nullable

    @property
    def rows(self) -> int:
        """1 for a field of one line, in which Enter adds no line break."""
        is_long = self.kind == "text" and (self.is_prose or len(self._start_text) > 100)
        lines = max(self.text.count("\n"), self._start_text.count("\n")) + 1
        if lines > 1 or is_long or self.kind in ("json", "lines"):
            return min(max(lines, 3), 20)
        return 1

    @property
    def options(self) -> list[tuple[str, str]]:
        names = {"true": "yes", "false": "no"}
        return [
            (json.dumps(one), one if isinstance(one, str) else names.get(json.dumps(one), str(one)))
            for one in self.choices
        ]

    @property
    def _start_text(self) -> str:
        if self.has_switch:
            return "include" if isinstance(self.start, dict) else "omit"
        if self.start is ABSENT or self.start is None or self.kind == "group":
            return ""
        if self.kind == "choice":
            return json.dumps(self.start)
        if self.kind == "json":
            return printable(json.dumps(self.start, indent=2, ensure_ascii=False))
        return printable(self._raw_text)

    @property
    def _raw_text(self) -> str:
        if self.kind == "lines" and isinstance(self.start, list):
            return "\n".join(self.start)
        return "" if self.start is ABSENT else str(self.start)

    @property
    def _escaped(self) -> dict[str, str]:
        """The characters that the control spells out, such as the CR of a line's end, by how it spells them."""
        own = () if self.kind in ("json", "choice") else set(self._raw_text)
        return {printable(one): one for one in own if printable(one) != one}

    def each(self) -> Iterator["Input"]:
        yield self
        for part in self.parts:
            yield from part.each()

    def fill(self, sent: Mapping[str, Any]) -> None:
        for one in self.each():
            one.typed = _lines(str(sent[one.name])) if one.name in sent else None

    @property
    def changed(self) -> bool:
        return self.text != self._start_text or any(part.changed for part in self.parts)

    def value(self) -> Any:
        """Raises `InputError` once every field that cannot be read has been marked."""
        if problems := self.check():
            raise InputError(problems)
        found = self._read()
        return {} if found is ABSENT else found

    def check(self) -> str:
        """Mark every field that cannot be read, and name them all."""
        self._read()
        return " ".join(
            f"{one.name.partition('.')[2] or one.label}: {one.error}" for one in self.each() if one.error
        )

    def _read(self) -> Any:
        if self.kind == "group":
            return self._read_group()
        if not self.changed and (self.start is not ABSENT or not self.required):
            return self.start
        if not self.text.strip():
            return self._read_blank()
        hidden = self._escaped
        if any(escape in self._raw_text for escape in hidden):
            self.error = (
                "Its hidden characters cannot be told from its text here. Use `blackboard approve --value`."
            )
            return ABSENT
        try:
            return self._read_text(reduce(lambda text, pair: text.replace(*pair), hidden.items(), self.text))
        except (ValueError, ArithmeticError) as error:
            wanted = self.hint.partition(";")[0] or "one of the choices"
            self.error = f"{str(error).partition('. Fix')[0]}." if self.kind == "json" else f"Write {wanted}."
            return ABSENT

    def _read_group(self) -> Any:
        if self.has_switch and self.text == "omit":
            if any(part.changed for part in self.parts) and not isinstance(self.start, dict):
                self.error = (
                    "You have filled this in, but it is set to be left out. Include it, or undo that."
                )
            return None
        if not self.changed and isinstance(self.start, dict):
            return self.start
        given = {part.key: part._read() for part in self.parts}  # noqa: SLF001
        kept = self.start if isinstance(self.start, dict) else {}
        return {name: value for name, value in (kept | given).items() if value is not ABSENT}

    def _read_blank(self) -> Any:
        if self.nullable:
            return None
        if self.kind == "lines":
            return []
        if self.kind == "text" and not self.format and (self.text or self.start is not ABSENT):
            return self.text
        if self.required or self.start is not ABSENT:
            self.error = "Fill this in."
        return ABSENT

    def _read_text(self, text: str) -> Any:
        match self.kind:
            case "lines":
                return [line for line in text.split("\n") if line.strip()]
            case "text":
                return _in_format(text.strip(), self.format) if self.format else text
            case "integer" | "number":
                return _number(text)
            case "number or text":
                # A code such as 007 is no number, and must keep its zeros.
                with suppress(ValueError, ArithmeticError):
                    return text if re.match(r"\s*(0\d|\+)|.*_", text) else _number(text)
                return text
        return parse_json(text, "This")

    def mark(self, error: BaseException) -> None:
        """Put each of pydantic's complaints on the innermost field that it is about."""
        cause: BaseException | None = error
        while cause and not isinstance(cause, ValidationError):
            cause = cause.__cause__
        by_name = {one.name: one for one in self.each()}
        for problem in cause.errors() if isinstance(cause, ValidationError) else ():
            paths = (
                ".".join(map(str, (self.name, *problem["loc"][:n])))
                for n in range(len(problem["loc"]), 0, -1)
            )
            if about := next((by_name[path] for path in paths if path in by_name), None):
                about.error = about.error or f"{problem['msg']}."


def _number(text: str) -> Any:
    if not (number := Decimal(text)).is_finite():
        raise ValueError(text)
    return parse_json(str(number), "This")


def _in_format(text: str, format: str) -> str:
    if format == "decimal":
        Decimal(text)
    elif format in ("date", "date-time"):
        (date if format == "date" else datetime).fromisoformat(text)
        # pydantic would take 0930 for a time in 1970.
        if not re.match(r"\d{4}-\d\d-\d\d", text):
            raise ValueError(text)
    return text


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
