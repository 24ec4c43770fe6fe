"""A form from a model's JSON schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ._controls import ABSENT, Input, Kind

_DEEPEST = 4
_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:30:00Z",
    "decimal": "1.50",
    "duration": "01:30:00",
    "time": "09:30",
}
_FORMATS = {
    "date": f"a date, such as {_EXAMPLES['date']}",
    "date-time": f"a time, such as {_EXAMPLES['date-time']}",
    "decimal": "a number",
    "duration": f"a length of time, such as {_EXAMPLES['duration']} for 90 minutes, or P2D for two days",
    "time": f"a time of day, such as {_EXAMPLES['time']}",
}
_KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "number or text": "a number, or text",
    "lines": "one on each line",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "over",
    "exclusiveMaximum": "under",
}
_PROSE = re.compile(r"(^|_)(text|body|message|content|description|comment|note|reply|summary)s?$")


def form_for(schema: dict[str, Any], start: Any = ABSENT, name: str = "field") -> Input:
    """`schema` is from `form_schema`, or from a tool."""
    return _input(schema, schema.get("$defs", {}), name, "", start, True, 0)


def _input(
    given: dict[str, Any], defs: dict[str, Any], name: str, key: str, start: Any, required: bool, depth: int
) -> Input:
    schema, nullable = _resolved(given, defs)
    if start is ABSENT:
        start = schema.get("default", schema.get("x-start", ABSENT))
    label = given.get("title") or key or schema.get("title", "")
    made = Input(name, key, label, _kind(schema, start, depth), "", required, nullable, start)
    made.format = schema.get("format", "").replace("textarea", "")
    made.is_prose = schema.get("format") == "textarea" or bool(_PROSE.search(key) and not made.format)
    if made.kind == "group":
        known = start if isinstance(start, dict) else {}
        made.parts = [
            _input(
                part,
                defs,
                f"{name}.{key}",
                key,
                known.get(key, ABSENT),
                key in schema.get("required", ()),
                depth + 1,
            )
            for key, part in schema["properties"].items()
        ]
    elif made.kind == "choice":
        made.choices = schema.get("enum") or ([schema["const"]] if "const" in schema else [True, False])
    made.hint = "; ".join(filter(None, [_type_in_words(made, schema, defs), *_notes(schema, made, depth)]))
    return made


def _resolved(schema: dict[str, Any], defs: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Without references, and with whether it may be None."""
    options = [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]
    nullable = len(options) < len(schema.get("anyOf", ()))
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
    options = {one.get("type") if one.keys() == {"type"} else "other" for one in schema.get("anyOf", ())}
    if options - {"null", "integer", "number"} == {"string"} and options & {"integer", "number"}:
        return "number or text"
    if kind == "object" and "properties" in schema and depth < _DEEPEST:
        return "group"
    if kind == "array" and schema.get("items") == {"type": "string"}:
        fits = not isinstance(start, list) or all(one.strip() and len(one.splitlines()) == 1 for one in start)
        return "lines" if fits else "json"
    return "json"


def _type_in_words(made: Input, schema: dict[str, Any], defs: dict[str, Any]) -> str:
    if made.kind == "text":
        return _FORMATS.get(made.format, made.format or "text")
    if made.kind == "json":
        return f"JSON like {json.dumps(_example(schema, defs, 0))}"
    return _KINDS.get(made.kind, "")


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
    elif (not made.required or made.nullable) and made.kind != "group":
        yield "optional"
    if depth:
        yield schema.get("description", "")
