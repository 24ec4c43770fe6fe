"""JSON schemas in the forms that providers take."""

import json
from collections.abc import Iterator
from typing import Any

_KEPT = ("type", "enum", "const")
_DROPPED = {
    *_KEPT,
    "title",
    "description",
    "properties",
    "required",
    "items",
    "anyOf",
    "oneOf",
    "discriminator",
}
_DROPPED |= {"additionalProperties", "$defs", "$ref"}


class _Loose(Exception):
    pass


def strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema in the subset that both providers enforce, or None if that would change what it accepts.

    Dicts, tuples, `Any` and recursion lie outside it. Bounds and defaults move into descriptions.
    """

    def convert(node: Any, within: tuple[str, ...]) -> dict[str, Any]:
        if (
            not isinstance(node, dict)
            or "prefixItems" in node
            or "allOf" in node
            or "patternProperties" in node
        ):
            raise _Loose
        if name := node.get("$ref", "").rpartition("/")[2]:
            if name in within:
                raise _Loose
            return convert(
                schema["$defs"][name] | {k: v for k, v in node.items() if k != "$ref"}, (*within, name)
            )
        made = {key: node[key] for key in _KEPT if key in node}
        if members := node.get("anyOf") or node.get("oneOf"):
            made["anyOf"] = [convert(member, within) for member in members]
        if not made:
            raise _Loose
        if node.get("type") == "array":
            made["items"] = convert(node.get("items"), within)
        if node.get("type") == "object":
            if "properties" not in node or node.get("additionalProperties"):
                raise _Loose
            properties = {key: convert(value, within) for key, value in node["properties"].items()}
            made |= {"properties": properties, "required": list(properties), "additionalProperties": False}
        hints = {key: value for key, value in node.items() if key not in _DROPPED}
        description = " ".join(filter(None, [node.get("description"), json.dumps(hints) if hints else ""]))
        return made | ({"description": description} if description else {})

    try:
        converted = convert(schema, ())
    except _Loose:
        return None
    return converted if converted.get("type") == "object" else None


def parts_of_schema(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A strict schema, and every schema inside it."""
    yield schema
    for inner in _inside(schema):
        yield from parts_of_schema(inner)


def depth_of(schema: dict[str, Any]) -> int:
    """How deeply a strict schema's objects nest."""
    return ("properties" in schema) + max(map(depth_of, _inside(schema)), default=0)


def _inside(schema: dict[str, Any]) -> list[dict[str, Any]]:
    items = [schema["items"]] if "items" in schema else []
    return [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items]


def as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's schema must say at its top that it is an object. That of a recursive model only refers to one."""
    top: dict[str, Any] = schema.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], {})
    return (
        {"type": "object", "properties": {}}
        | top
        | {key: part for key, part in schema.items() if key != "$ref"}
    )
