"""JSON schemas in the forms that providers take."""

import json
from contextlib import suppress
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


def as_object(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's schema must be a plain object at its top.

    That of a recursive model only refers to one. Claude refuses a choice between objects there, so the choices'
    properties are offered together, and the description says which go together.
    """
    made: dict[str, Any] = {"type": "object", "properties": {}} | _resolved(schema, schema)
    for keyword in ("allOf", "oneOf", "anyOf"):
        members = [_resolved(one, schema) for one in made.pop(keyword, ()) if isinstance(one, dict)]
        members = [as_object(one) for one in members]
        if not members:
            continue
        made["properties"] = _properties_of(members) | made["properties"]
        needed = [one.get("required", []) for one in members]
        holds = any if keyword == "allOf" else all
        always = [name for names in needed for name in names if holds(name in other for other in needed)]
        if required := list(dict.fromkeys([*made.get("required", ()), *always])):
            made["required"] = required
        if keyword != "allOf":
            choices = "; or ".join(", ".join(names) or "none of them" for names in needed)
            made["description"] = f"{made.get('description', '')} Give {choices}.".strip()
    return made


def _resolved(node: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    name = node.get("$ref", "").rpartition("/")[2]
    target: dict[str, Any] = (root.get("$defs") or root.get("definitions") or {}).get(name, {})
    return target | {key: part for key, part in node.items() if key != "$ref"}


def _properties_of(members: list[dict[str, Any]]) -> dict[str, Any]:
    forms: dict[str, list[Any]] = {}
    for member in members:
        for name, form in member["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}


def with_strings_decoded(value: Any, schema: dict[str, Any], node: Any = None) -> Any:
    """Models often write an object or a list as a JSON string. It is read where the schema allows no string."""
    forms = _forms(schema if node is None else node, schema)
    kinds = {kind for form in forms for kind in _types(form)}
    if isinstance(value, str) and kinds & {"object", "array"} and not kinds & {"string", "any"}:
        with suppress(ValueError):
            value = json.loads(value) if value.lstrip().startswith(("{", "[")) else value
    if isinstance(value, dict):
        known = {name: one for form in forms for name, one in form.get("properties", {}).items()}
        if sum("properties" in form for form in forms) == 1:
            return {
                name: with_strings_decoded(one, schema, known.get(name, {})) for name, one in value.items()
            }
    if isinstance(value, list) and len(items := [form["items"] for form in forms if "items" in form]) == 1:
        return [with_strings_decoded(one, schema, items[0]) for one in value]
    return value


def _forms(node: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(node, dict):
        return []
    node = _resolved(node, root)
    members = node.get("anyOf") or node.get("oneOf")
    return [form for one in members for form in _forms(one, root)] if members else [node]


def _types(form: dict[str, Any]) -> list[str]:
    named = form.get("type", "any")
    return named if isinstance(named, list) else [named]
