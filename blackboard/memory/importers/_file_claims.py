"""What a part of a file claims. Nothing in a file is trusted: it is all said on the importer's word."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from ...board import (
    Authority,
    InputError,
    MigrationError,
    Principal,
    Remembered,
    checked_scope,
    digest,
    named,
    pack,
    printable,
    rebuild_in,
    rebuilt,
    same_value,
    stored_name,
    timestamp,
    validate_text,
    validated,
    with_subclasses,
    within,
)
from .._claims import Claim
from .._kinds import Skill
from .._observations import Said
from .._rows import Giver
from ._items import Item, log
from ._sync import Part


def parts_of(item: Item, skill: Skill | None, by: Principal, scope: str, now: float) -> list[Part]:
    """Cut an item into observations on the importer's authority, with a memory if the item names a class."""
    try:
        value = skill or _typed(item)
        key = skill.name if skill else item.string("key")
        at = item.said_at(is_a_memory=value is not None)
        expiry = item.time("expiry")
        subject = item.string("subject")
        confidence = 1.0 if item.fields.get("confidence") is None else item.fields["confidence"]
        labels = {name: _label(item, name) for name in ("title", "status")}
        claim = None
        if value:
            ttl = expiry and max(timestamp(expiry) - now, 1e-6)
            notes = (
                {"part": {name: label for name, label in labels.items() if label}}
                if any(labels.values())
                else {}
            )
            claim = Claim(value, (), scope, key, confidence, ttl, subject, notes=notes)
            claim.held = _is_marked(item, "held")
            claim.giver = _giver(item, by)
            if _is_marked(item, "learned_from"):
                claim.notes["learned_from"] = item.string("learned_from")
        speaker = _speaker(item, by)
        file = identity(item.path, skill is not None)
        stated = [at, item.fields.get("authority"), *([expiry, confidence] if claim else [])]
        found = []
        for one in [item] if value or _is_exported(item) else item.parts():
            said = Said(
                value.statement if value else one.text,
                speaker,
                f"file:{item.name}",
                scope,
                at or item.saved,
                subject,
            )
            shown = {name: label for name, label in (labels | {"heading": one.heading}).items() if label}
            part = Part(said, claim, file, shown | {"line": one.line}, stated, one.whole, at is not None)
            part.names = "" if value or _is_exported(item) else item.names
            part.awaits_review = _is_marked(item, "review")
            part.has_unknown_sources = _is_marked(item, "unknown_sources")
            found.append(part)
        return found
    except (InputError, MigrationError) as error:
        raise InputError(f"{item.where}: {str(error).rstrip('.')}. Nothing was imported.") from error


def identity(path: Path, skills: bool) -> str:
    """A digest of a file or folder, however its path is written. Its skills get another than its notes."""
    return digest(os.path.realpath(path), skills)[:16]


def _is_exported(item: Item) -> bool:
    return str(item.fields.get("id")).startswith(("obs_", "mem_"))


def _is_marked(item: Item, name: str) -> bool:
    return _is_exported(item) and bool(item.fields.get(name))


def _giver(item: Item, by: Principal) -> Giver | None:
    """For a rule that binds only its giver, or that a run stored with less authority than they have."""
    if _is_marked(item, "binds_only") and by.authority >= Authority.MEMBER:
        return Giver(item.string("binds_only"), int(min(_speaker(item, by).authority, Authority.AGENT)))
    if not _is_marked(item, "giver"):
        return None
    stated = replace(item, fields=item.fields | {"authority": item.fields["giver"]})
    return Giver(by.name, int(_speaker(stated, by).authority))


def scopes_for(items: Sequence[Item], scope: str) -> list[str]:
    """Where each item goes. The scopes of an export stay apart, and none is outside `scope`."""
    stated = [item.string("scope") if _is_exported(item) else None for item in items]
    paths = {one: one.split("/") for one in stated if one}
    if len(paths) < 2:
        return [scope] * len(items)
    if all(within(one, scope) for one in paths):
        return [checked_scope(one or scope) for one in stated]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths.values(), strict=False))))
    return [checked_scope("/".join([scope, *paths[one][shared:]])) if one else scope for one in stated]


def _label(item: Item, name: str) -> str | None:
    value = item.fields.get(name)
    if isinstance(value, list):
        words = ", ".join(map(str, value))
    elif value is None:
        words = ""
    else:
        words = str(value)
    return validate_text(" ".join(words.split()), name) or None


def _typed(item: Item) -> Remembered | None:
    """Notes often have a `type:` of their own, so it must name a class only beside a memory's other keys."""
    fields = item.fields.get("fields") or {}
    meant = bool(item.fields.keys() & {"fields", "key"}) or str(item.fields.get("id")).startswith("mem_")
    kind = item.string("type") if meant else _label(item, "type")
    if not kind or not (meant or kind in {stored_name(cls) for cls in with_subclasses(Remembered)}):
        return None
    if not isinstance(fields, dict):
        raise InputError("fields must be a mapping")
    try:
        return _memory(kind, _with_notes({**fields, "statement": item.text}, item.fields.get("exact", [])))
    except InputError:
        if meant:
            raise
    log.warning(
        printable(
            f"{item.where} lacks the fields of a {kind}, so it was loaded as plain text. Add `fields:` for a memory."
        )
    )
    return None


def _speaker(item: Item, by: Principal) -> Principal:
    """The importer, with no more authority than the file states. They hold no role for what they cannot vouch for."""
    stated = item.fields.get("authority")
    if stated is None:
        return by
    word = str(stated).strip().upper().removeprefix("AUTHORITY.")
    levels = {spelling: level for level in Authority for spelling in (level.name, str(level.value))}
    if word in levels:
        if levels[word] >= by.authority:
            return by
        return Principal(by.name, levels[word])
    # A note may use the key for something else, such as who issued it.
    if difflib.get_close_matches(word, levels, 1, 0.75) or _is_exported(item):
        raise InputError(f"authority is {stated!r}; write one of {', '.join(Authority.__members__)}")
    return by


def _memory(name: str, fields: dict[str, Any]) -> Remembered:
    """Memory is stored by name. Of several classes with this one, it takes the smallest that holds the fields."""
    if not (found := named(name, [Remembered])):
        raise InputError(f"no Remembered class {name} is loaded; import it, or name its agent with --agent")
    holding = [cls for cls in found if fields.keys() <= cls.model_fields.keys()] or found
    least = min(len(cls.model_fields) for cls in holding)
    first, *others = [
        validated(cls, fields, with_classes=True) for cls in holding if len(cls.model_fields) == least
    ]
    if any(not same_value(pack(first), pack(other)) for other in others):
        raise InputError(f"several loaded classes are called {name}; give one `__stored_name__`")
    return first


def _with_notes(fields: dict[str, Any], notes: Any) -> Any:
    """An export says how to get back time zones and binary data."""
    try:
        return rebuild_in(fields, [(path, partial(rebuilt, note=note)) for path, note in notes])
    except (LookupError, TypeError, ValueError) as error:
        raise InputError("exact does not match fields; remove it, or export again") from error
