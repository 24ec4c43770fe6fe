"""A form from a model's JSON schema, and the value back from what was typed into it.

A field that was left as it was shown keeps its value exactly, so a correction changes only what a person changed.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import ValidationError

from ..board import InputError, parse_json, printable

_DEEPEST = 4
_ABSENT: Any = object()
_EXAMPLES = {"date": "2030-01-31", "date-time": "2030-01-31T09:30:00Z", "decimal": "1.50"}
_FORMATS = {
    "date": f"a date, such as {_EXAMPLES['date']}",
    "date-time": f"a time, such as {_EXAMPLES['date-time']}",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "over",
    "exclusiveMaximum": "under",
}
Kind = Literal["text", "integer", "number", "choice", "lines", "json", "group"]


@dataclass
class Input:
    """One control, or a group of them for a nested model. `name` is its path, with dots."""

    name: str
    label: str
    kind: Kind
    hint: str = ""
    required: bool = False
    nullable: bool = False
    start: Any = _ABSENT
    choices: list[Any] = field(default_factory=list)
    parts: list["Input"] = field(default_factory=list)
    typed: str | None = None
    error: str = ""
    format: str = ""

    @property
    def text(self) -> str:
        """What the control shows."""
        return self._start_text if self.typed is None else self.typed

    @property
    def options(self) -> list[tuple[str, str]]:
        names = {"true": "yes", "false": "no"}
        return [
            (json.dumps(one), one if isinstance(one, str) else names.get(json.dumps(one), str(one)))
            for one in self.choices
        ]

    @property
    def _start_text(self) -> str:
        if self.start is _ABSENT or self.start is None:
            return ""
        if self.kind == "choice":
            return json.dumps(self.start)
        if self.kind == "json":
            return printable(json.dumps(self.start, indent=2, ensure_ascii=False))
        return _lines(printable("\n".join(self.start) if self.kind == "lines" else str(self.start)))

    def each(self) -> Iterator["Input"]:
        yield self
        for part in self.parts:
            yield from part.each()

    def fill(self, sent: Mapping[str, Any]) -> None:
        for one in self.each():
            one.typed = _lines(str(sent[one.name])) if one.name in sent else None

    @property
    def changed(self) -> bool:
        return any(one.text != one._start_text for one in self.each())  # noqa: SLF001

    def value(self) -> Any:
        """Raises `InputError` once every field that cannot be read has been marked."""
        if problems := self.check():
            raise InputError(problems)
        found = self._read()
        return {} if found is _ABSENT else found

    def check(self) -> str:
        """Mark every field that cannot be read, and name them all."""
        self._read()
        return " ".join(
            f"{one.name.partition('.')[2] or one.label}: {one.error}" for one in self.each() if one.error
        )

    def _read(self) -> Any:
        if not self.changed and (self.start is not _ABSENT or not self.required):
            return self.start
        if self.kind == "group":
            given = {part.label: part._read() for part in self.parts}  # noqa: SLF001
            kept = self.start if isinstance(self.start, dict) else {}
            return {name: value for name, value in (kept | given).items() if value is not _ABSENT}
        if not self.text.strip():
            if self.nullable or self.kind == "lines":
                return None if self.nullable else []
            if self.kind == "text" and (self.text or self.start is not _ABSENT):
                return self.text
            self.error = "Fill this in." if self.required or self.start is not _ABSENT else ""
            return _ABSENT
        if not _has_format(self.text, self.format):
            self.error = f"Write {self.hint.partition(';')[0]}."
            return _ABSENT
        if self.kind in ("text", "lines"):
            if self.kind == "text":
                return self.text
            return [line for line in self.text.split("\n") if line.strip()]
        try:
            return parse_json(self.text, "This")
        except InputError as error:
            wanted = self.hint.partition(";")[0] or "one of the choices"
            self.error = f"{str(error).partition('. Fix')[0]}." if self.kind == "json" else f"Write {wanted}."
            return _ABSENT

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


def _has_format(text: str, format: str) -> bool:
    """pydantic would take 0930 for a time in 1970, so a date must start with its year, month and day."""
    try:
        if format == "decimal":
            Decimal(text)
        elif format in _FORMATS:
            (date if format == "date" else datetime).fromisoformat(text.strip())
            return bool(re.match(r"\s*\d{4}-\d\d-\d\d", text))
    except (ValueError, ArithmeticError):
        return False
    return True


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def form_for(schema: dict[str, Any], start: Any = _ABSENT, name: str = "field") -> Input:
    return _input(schema, schema.get("$defs", {}), name, schema.get("title", ""), start, True, 0)


def _input(
    given: dict[str, Any], defs: dict[str, Any], name: str, label: str, start: Any, required: bool, depth: int
) -> Input:
    schema, nullable = _resolved(given, defs)
    start = schema.get("default", _ABSENT) if start is _ABSENT else start
    made = Input(name, label, _kind(schema, start, depth), "", required, nullable, start)
    made.format = schema.get("format", "")
    if made.kind == "group":
        known = start if isinstance(start, dict) else {}
        made.parts = [
            _input(
                part,
                defs,
                f"{name}.{key}",
                key,
                known.get(key, _ABSENT),
                key in schema.get("required", ()),
                depth + 1,
            )
            for key, part in schema["properties"].items()
        ]
    elif made.kind == "choice":
        made.choices = schema.get("enum") or ([schema["const"]] if "const" in schema else [True, False])
    made.hint = "; ".join(
        filter(None, [_type_in_words(made.kind, schema, defs), *_notes(schema, made, depth)])
    )
    return made


def _resolved(schema: dict[str, Any], defs: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Without references, and with whether it may be None."""
    options = [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]
    nullable = len(options) < len(schema.get("anyOf", ()))
    # A Decimal is a number or a string, and as a string it keeps its digits.
    if [one.get("type") for one in options] == ["number", "string"]:
        options = [options[0] | {"type": "string", "format": "decimal"}]
    if len(options) == 1:
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if "$ref" in schema:
        schema = defs[schema["$ref"].rpartition("/")[2]] | {
            key: one for key, one in schema.items() if key != "$ref"
        }
    return schema, nullable


def _kind(schema: dict[str, Any], start: Any, depth: int) -> Kind:
    kind = schema.get("type")
    if "enum" in schema or "const" in schema or kind == "boolean":
        return "choice"
    if kind in ("integer", "number"):
        return "integer" if kind == "integer" else "number"
    if kind == "string":
        return "text"
    if kind == "object" and "properties" in schema and depth < _DEEPEST:
        return "group"
    if kind == "array" and schema.get("items") == {"type": "string"}:
        fits = not isinstance(start, list) or all(one.strip() and len(one.splitlines()) == 1 for one in start)
        return "lines" if fits else "json"
    return "json"


def _type_in_words(kind: Kind, schema: dict[str, Any], defs: dict[str, Any]) -> str:
    if kind == "text":
        form = schema.get("format", "")
        if form == "decimal":
            return "a number"
        return _FORMATS.get(form, form or "text")
    if kind == "json":
        return f"JSON like {json.dumps(_example(schema, defs, 0))}"
    return {"integer": "a whole number", "number": "a number", "lines": "one on each line"}.get(kind, "")


def _example(given: dict[str, Any], defs: dict[str, Any], depth: int) -> Any:
    schema, _ = _resolved(given, defs)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _example(options[0], defs, depth + 1)
    if depth > _DEEPEST:
        return "..."
    if "properties" in schema:
        return {key: _example(part, defs, depth + 1) for key, part in schema["properties"].items()}
    if schema.get("type") == "array":
        return [
            _example(one, defs, depth + 1) for one in schema.get("prefixItems") or [schema.get("items", {})]
        ]
    if schema.get("format") in _EXAMPLES:
        return _EXAMPLES[schema["format"]]
    usual = {"object": {"key": "value"}, "integer": 0, "number": 0.5, "boolean": True}
    return schema.get("const", schema.get("enum", [usual.get(schema.get("type", ""), "text")])[0])


def _notes(schema: dict[str, Any], made: Input, depth: int) -> Iterator[str]:
    yield from (f"{words} {schema[name]}" for name, words in _BOUNDS.items() if name in schema)
    if schema.get("default") not in (None, "", []):
        yield f"by default {json.dumps(schema['default'], ensure_ascii=False)}"
    elif not made.required or made.nullable:
        yield "optional"
    if depth:
        yield schema.get("description", "")
