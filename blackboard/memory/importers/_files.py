"""Find and read Markdown, JSON and skills. Nothing in a file is run, and whatever is passed over is named."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ...board import InputError, Number, moment, printable, read_text
from .._kinds import Skill
from ._dates import date_in_name, date_line, parse_date
from ._front_matter import split_front_matter
from ._sections import sections

log = logging.getLogger("blackboard.memory")
_MARKDOWN = (".md", ".markdown")
_NAMED = 10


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
    """For a part of a long Markdown file, all of that file's text."""
    is_markdown: bool = False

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

    def said_at(self) -> datetime | None:
        """When the file says that it was written, if it does."""
        if stated := self.time("at") or self.time("date"):
            return stated
        for name in ("created_at", "created"):
            if (value := self.fields.get(name)) not in (None, ""):
                if stated := parse_date(value):
                    return stated
                log.warning(
                    printable(f"{self.where}: {name} is {value!r}, which is no date, so it was not used.")
                )
        return (date_line(self.whole or self.text) if self.is_markdown else None) or date_in_name(self.name)

    def parts(self) -> list["Item"]:
        """A long Markdown file is cut at its headings."""
        found = sections(self.text) if self.is_markdown else []
        if len(found) < 2:
            return [self]
        return [
            replace(self, text=one.text, line=self.line + one.line, heading=one.heading, whole=self.text)
            for one in found
        ]


def read_items(path: Path) -> Iterator[Item]:
    if path.is_dir():
        passed_over: list[str] = []
        yield from (
            _markdown(file, file.relative_to(path).as_posix()) for file in _markdown_files(path, passed_over)
        )
        _tell(path, passed_over)
    elif path.suffix.lower() in _MARKDOWN:
        yield _markdown(path, path.name)
    else:
        yield from _json_items(path)


def _markdown_files(folder: Path, passed_over: list[str]) -> Iterator[Path]:
    """A link is not followed, since it could bring in a private file from outside the folder."""
    for entry in _entries(folder):
        if entry.is_symlink():
            passed_over.append(f"{entry} (a link)")
        elif entry.name.startswith("."):
            if _holds(entry, "*.md"):
                passed_over.append(f"{entry} (hidden)")
        elif entry.is_dir():
            yield from _markdown_files(entry, passed_over)
        elif entry.suffix.lower() in _MARKDOWN:
            yield entry
        else:
            passed_over.append(f"{entry} (not Markdown)")


def _skill_files(folder: Path, passed_over: list[str], seen: set[Path]) -> Iterator[Path]:
    """Skills are often installed as links to folders, so those are followed. A linked file is not."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for entry in _entries(folder):
        if entry.name.startswith("."):
            if _holds(entry, "SKILL.md"):
                passed_over.append(f"{entry} (hidden)")
        elif entry.is_dir():
            if not entry.is_symlink() or (entry / "SKILL.md").exists() or any(entry.glob("*/SKILL.md")):
                yield from _skill_files(entry, passed_over, seen)
            else:
                passed_over.append(f"{entry} (a link to a folder with no skill)")
        elif entry.is_symlink() and (entry.name.upper() == "SKILL.MD" or not entry.exists()):
            passed_over.append(f"{entry} ({'a link' if entry.exists() else 'a broken link'})")
        elif entry.name.upper() == "SKILL.MD":
            yield entry


def _entries(folder: Path) -> list[Path]:
    """Files first. A folder that cannot be read must not look as if its files had been removed."""
    try:
        return sorted(folder.iterdir(), key=lambda entry: (entry.is_dir(), entry.name))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error


def _holds(entry: Path, pattern: str) -> bool:
    if entry.is_dir():
        return any(entry.rglob(pattern))
    return entry.match(pattern)


def _tell(root: Path, passed_over: list[str]) -> None:
    if passed_over:
        more = f", and {len(passed_over) - _NAMED} more" if len(passed_over) > _NAMED else ""
        named = ", ".join(one.removeprefix(f"{root}{os.sep}") for one in passed_over[:_NAMED])
        log.warning(
            printable(f"In {root} these were passed over: {named}{more}. To load one, name it itself.")
        )


def _json_items(path: Path) -> Iterator[Item]:
    """JSON Lines, or one JSON array or object."""
    text = read_text(path)
    saved = _saved(path)
    if text.lstrip().startswith("[") or text.lstrip().partition("\n")[0].strip() == "{":
        whole = _json(text, str(path), "Write one array of objects, or one object on each line")
        listed = enumerate(whole if isinstance(whole, list) else [whole], 1)
        found = [(f"{path}, item {n}", n, fields) for n, fields in listed]
    else:
        lines = ((f"{path}:{n}", n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        found = [
            (where, n, _json(line, where, "Put one whole object on each line")) for where, n, line in lines
        ]
    for where, n, fields in found:
        if (
            not isinstance(fields, dict)
            or not isinstance(fields.get("text"), str)
            or not fields["text"].strip()
        ):
            raise InputError(f'{where} has no text. Write each line as {{"text": "..."}}.')
        yield Item(where, path.name, fields["text"], fields, saved, path, n)


def _json(text: str, where: str, remedy: str) -> Any:
    try:
        # Files that were joined end to end may each have begun with a byte order mark.
        return json.loads(text.lstrip("\ufeff"), parse_float=Number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). {remedy}.") from error


def _markdown(path: Path, name: str) -> Item:
    text = read_text(path)
    fields, body = split_front_matter(text, str(path))
    if fields and not body.strip() and path.name.upper() != "SKILL.MD":
        log.warning(printable(f"{path} has front matter and no text, so it was passed over."))
    line = text.count("\n", 0, len(text) - len(body.lstrip())) + 1
    return Item(str(path), name, body.strip(), fields, _saved(path), path, line, is_markdown=True)


def _saved(path: Path) -> datetime:
    return moment(path.stat().st_mtime)


def read_skills(folder: Path) -> Iterator[tuple[Item, Skill]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that holds SKILL.md files.")
    passed_over: list[str] = []
    for file in _skill_files(folder, passed_over, set()):
        item = _markdown(file, file.relative_to(folder).as_posix())
        name = item.string("name") or file.resolve().parent.name
        description = item.string("description")
        if not description:
            raise InputError(f"{file} has no description. Add `description:` to its front matter.")
        yield item, Skill(statement=f"{name}: {description.strip()}", name=name, body=item.text)
    _tell(folder, passed_over)
