"""Records as Markdown files and JSON Lines, and skills as folders. Nothing in a file is run or trusted."""

import codecs
import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..board import (
    MAX_TEXT,
    Authority,
    InputError,
    MigrationError,
    Number,
    Principal,
    Record,
    Remembered,
    data_with_classes,
    moment,
    named,
    pack,
    rebuild_in,
    rebuilt,
    same_value,
    stored_name,
    timestamp,
    to_json,
    validated,
    with_subclasses,
)
from ._kinds import Skill
from ._observing import Said
from ._writing import Claim

_MAX_FILE = 200 * MAX_TEXT
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Item:
    """One record as a file describes it. `where` names the file and line, for errors."""

    where: str
    name: str
    text: str
    fields: dict[str, Any]
    saved: datetime

    def string(self, name: str) -> str | None:
        value = self.fields.get(name)
        if isinstance(value, dict | list):
            raise InputError(f"{name} must be text")
        return None if value in (None, "") else str(value)

    def time(self, name: str) -> datetime | None:
        value = self.fields.get(name)
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime.combine(value, time())
        try:
            return datetime.fromisoformat(value) if value else None
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} is {value!r}; write a date such as 2026-03-01") from error


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark, with any line ending."""
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        if path.stat().st_size > _MAX_FILE:
            raise InputError(f"{path} is over {_MAX_FILE:,} bytes. Split it.")
        data = path.read_bytes()
        text = data.decode(
            "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_items(path: Path) -> Iterator[Item]:
    if path.is_dir():
        yield from (_markdown(file, file.relative_to(path).as_posix()) for file in _walk(path))
    elif path.suffix.lower() in (".md", ".markdown"):
        yield _markdown(path, path.name)
    else:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                yield _json_line(line, f"{path}:{number}", path)


def _walk(folder: Path) -> Iterator[Path]:
    """Markdown files, leaving out hidden ones and links, which could lead outside the folder."""
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(root, name) for name in sorted(files) if not name.startswith(".")):
            if file.suffix.lower() in (".md", ".markdown") and not file.is_symlink():
                yield file


def _json_line(line: str, where: str, path: Path) -> Item:
    try:
        fields = json.loads(line.lstrip("\ufeff"), parse_float=Number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). Put one whole object on each line.") from error
    if not isinstance(fields, dict) or not isinstance(fields.get("text"), str) or not fields["text"].strip():
        raise InputError(f'{where} has no text. Write each line as {{"text": "..."}}.')
    return Item(where, path.name, fields["text"], fields, _saved(path))


def _markdown(path: Path, name: str) -> Item:
    import yaml

    text = read_text(path)
    if not (front := _FRONT.match(text)):
        return Item(str(path), name, text.strip(), {}, _saved(path))
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front[1])):
            raise ValueError("aliases are not supported")
        fields = yaml.load(front[1], _loader()) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path} has front matter that is not YAML ({cause}). Quote values with a colon."
        ) from error
    if not isinstance(fields, dict):
        return Item(str(path), name, text.strip(), {}, _saved(path))
    return Item(
        str(path),
        name,
        text[front.end() :].strip(),
        {str(k).lower(): v for k, v in fields.items()},
        _saved(path),
    )


@cache
def _loader() -> Any:
    """YAML's safe loader, with the digits of plain decimal numbers kept for `Decimal` fields."""
    import yaml

    class Loader(yaml.SafeLoader):
        def number(self, node: Any) -> float:
            plain = re.fullmatch(r"-?\d+\.\d+", node.value)
            return Number(node.value) if plain else self.construct_yaml_float(node)

    Loader.add_constructor("tag:yaml.org,2002:float", Loader.number)
    return Loader


def _saved(path: Path) -> datetime:
    return moment(path.stat().st_mtime)


def read_skills(folder: Path) -> Iterator[tuple[Item, Skill]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that holds SKILL.md files.")
    for file in _walk(folder):
        if file.name.upper() == "SKILL.MD":
            item = _markdown(file, file.relative_to(folder).as_posix())
            name, description = item.string("name") or file.resolve().parent.name, item.string("description")
            if not description:
                raise InputError(f"{file} has no description. Add `description:` to its front matter.")
            yield item, Skill(statement=f"{name}: {description.strip()}", name=name, body=item.text)


def write_records(path: Path, found: Iterable[Record]) -> None:
    """A `.jsonl` path gets one file, and any other a folder of Markdown."""
    import yaml

    if path.suffix.lower() in (".json", ".md", ".csv", ".txt"):
        raise InputError(
            f"Cannot export to a {path.suffix} file. Name a .jsonl file, or a folder for Markdown."
        )
    described = [(record, _describe(record)) for record in found]
    try:
        if path.suffix.lower() == ".jsonl":
            with path.open("x", encoding="utf-8") as file:
                file.writelines(
                    to_json({"text": record.text, **fields}) + "\n" for record, fields in described
                )
            return
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise FileExistsError(0, "it is not empty")
        for n, (record, fields) in enumerate(described):
            front = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)
            (path / f"{n:07}-{record.id}.md").write_text(
                f"---\n{front}---\n{record.text}\n", encoding="utf-8"
            )
    except OSError as error:
        raise InputError(f"Cannot export to {path}: {error.strerror}. Name a new file or folder.") from error


def _describe(record: Record) -> dict[str, Any]:
    data = (
        {name: value for name, value in data_with_classes(record.packed).items() if name != "statement"}
        if record.packed
        else {}
    )
    fields = {
        "id": record.id,
        "type": record.type,
        "key": record.key,
        "subject": record.subject,
        "fields": data or None,
        "exact": record.packed and record.packed.get("exact"),
        "scope": record.scope,
        "source": record.source,
        "speakers": list(record.speakers),
        "authority": record.authority.name,
        "confidence": record.confidence,
        "at": record.at.isoformat(),
        "expiry": record.expiry and record.expiry.isoformat(),
    }
    return {name: value for name, value in fields.items() if value is not None}


def claimed(
    item: Item, value: Remembered | None, by: Principal, scope: str, now: float
) -> tuple[Said, Claim | None]:
    """What an item says, on the importer's authority: an observation, and a memory if it names a class."""
    try:
        key = value.name if isinstance(value, Skill) else item.string("key")
        kind, fields = item.string("type"), item.fields.get("fields") or {}
        known = {stored_name(cls) for cls in with_subclasses(Remembered)}
        # Notes often have a `type:` of their own, so it must name a class only beside a memory's other keys.
        if (
            value is None
            and kind
            and (
                kind in known
                or item.fields.keys() & {"fields", "key"}
                or str(item.fields.get("id")).startswith("mem_")
            )
        ):
            if not isinstance(fields, dict):
                raise InputError("fields must be a mapping")
            value = _memory(
                kind, _with_notes({**fields, "statement": item.text}, item.fields.get("exact", []))
            )
        at, expiry = item.time("at") or item.time("date"), item.time("expiry")
        subject = item.string("subject")
        said = Said(
            value.statement if value else item.text,
            _speaker(item, by),
            f"file:{item.name}",
            scope,
            at or item.saved,
            subject,
        )
        if value is None:
            return said, None
        ttl = expiry and max(timestamp(expiry) - now, 1e-6)
        return said, Claim(value, (), scope, key, item.fields.get("confidence", 1.0), ttl, subject)
    except (InputError, MigrationError) as error:
        raise InputError(f"{item.where}: {str(error).rstrip('.')}. Nothing was imported.") from error


def _speaker(item: Item, by: Principal) -> Principal:
    """The importer, with no more authority than the file states. They hold no role for what they cannot vouch for."""
    stated = item.fields.get("authority")
    if stated is None:
        return by
    word = str(stated).strip().upper().removeprefix("AUTHORITY.")
    levels = {spelling: level for level in Authority for spelling in (level.name, str(level.value))}
    if word in levels:
        return by if levels[word] >= by.authority else Principal(by.name, levels[word])
    # A note may use the key for something else, such as who issued it.
    if difflib.get_close_matches(word, levels, 1, 0.75) or str(item.fields.get("id")).startswith(
        ("obs_", "mem_")
    ):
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
