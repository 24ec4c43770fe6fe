"""A value as a person reads it: each field apart, text in real lines, and an edit as a diff."""

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any

_ATTACHMENT = re.compile(r"data:([\w/+.-]+);base64,[A-Za-z0-9+/=]{4,}")
_BEFORE_AND_AFTER = {"old": "new", "search": "replace", "find": "replace"}
_MOST_LINES = 3000


def as_text(value: Any) -> str:
    """For anything but a list or a mapping that holds something."""
    if not isinstance(value, str):
        return json.dumps(value)
    found = _ATTACHMENT.fullmatch(value)
    return f"(an attachment, {found[1]})" if found else value


def edits_in(fields: Mapping[str, Any]) -> dict[str, str]:
    """By the name of each text that is to be replaced, such as `old` or `old_text`, the name of its replacement."""
    found = {}
    for name, before in fields.items():
        other = "_".join(_BEFORE_AND_AFTER.get(word, word) for word in name.split("_"))
        after = fields.get(other)
        is_edit = other != name and isinstance(before, str) and isinstance(after, str)
        if is_edit and before.count("\n") + str(after).count("\n") < _MOST_LINES:
            found[name] = other
    return found


def diff(before: str, after: str) -> list[tuple[str, str]]:
    """Every line of both, each with "del", "ins" or "same"."""
    old = before.split("\n")
    new = after.split("\n")
    lines = []
    for kind, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += [("same" if kind == "equal" else "del", line) for line in old[old_from:old_to]]
        if kind != "equal":
            lines += [("ins", line) for line in new[new_from:new_to]]
    return lines
