"""Schemas for structured output, and finding the JSON in a reply."""

import json
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..board import explain_invalid

M = TypeVar("M", bound=BaseModel)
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


def parse(cls: type[M], text: str) -> M:
    """Raises `ValueError` with what the model should fix. Fences and prose around the JSON are passed over."""
    text = text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text
    resume = 0
    found: list[tuple[bool, int, M | str]] = []
    for start in [len(text) - len(text.lstrip()), *(m.start() for m in re.finditer(r"[{\[]", text))][:200]:
        if start < resume:
            continue
        try:
            _, resume = json.JSONDecoder().raw_decode(text, start)
            value: M | str = cls.model_validate_json(text[start:resume])
        except ValidationError as error:
            value = explain_invalid(error)
        except json.JSONDecodeError as error:
            # A part of broken JSON must not pass for the whole.
            if re.match(r'\{\s*"', text[start : start + 200]):
                raise ValueError(f"its JSON is broken: {error}") from error
            continue
        except RecursionError as error:
            raise ValueError("its JSON is nested too deeply") from error
        found.append(
            (bool(re.search(r"```(json)?\s*$", text[max(start - 40, 0) : start])), resume - start, value)
        )
    # Prose may hold scraps such as {}. The answer is what was fenced, or else the longest.
    best = max(found, key=lambda one: one[:2])[2] if found else "it holds no JSON"
    if isinstance(best, str):
        raise ValueError(best)
    return best
