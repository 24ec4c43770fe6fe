"""Find and read notes and skills. Nothing in a file is run, and whatever is passed over is named."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...board import InputError, printable, read_text
from .._kinds import Skill
from ._front_matter import split_front_matter
from ._items import Item, log, name_passed_over, saved_at
from ._lists import listed_items

_MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")
_NOTES = (*_MARKDOWN, ".txt", ".text", ".rst", ".adoc", ".asciidoc")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# Coding agents' instruction files bring in other files in this way.
_REFERENCE = re.compile(rf"(?<!\S)@(\S+(?:{'|'.join(map(re.escape, _NOTES))}))(?![\w/])", re.IGNORECASE)


def read_items(path: Path) -> Iterator[Item]:
    if path.is_dir():
        yield from _notes_in(path)
    elif path.suffix.lower() in _NOTES:
        item = _note(path, path.name)
        _tell(path, [f"@{name} (another file)" for name in _references(item)])
        yield _without_bare_references(item)
    else:
        yield from listed_items(path)


def _notes_in(folder: Path) -> Iterator[Item]:
    passed_over: list[str] = []
    files = list(_note_files(folder, passed_over))
    seen = {file.resolve() for file in files}
    root = folder.resolve()
    for file in files:
        try:
            item = _note(file, file.relative_to(folder).as_posix())
        except InputError as error:
            # Any folder may hold a stray text file, and that must not keep its Markdown out.
            if file.suffix.lower() in _MARKDOWN or not isinstance(error.__cause__, UnicodeError | None):
                raise
            passed_over.append(f"{file} (not UTF-8 text, or too long)")
            continue
        for name in _references(item):
            target = Path(os.path.realpath(file.parent / name))
            if not (
                target.is_relative_to(root) and target.suffix.lower() in _NOTES and os.path.isfile(target)
            ):
                passed_over.append(f"@{name} (named in {item.name}, and not in this folder)")
            elif target not in seen:
                seen.add(target)
                files.append(folder / target.relative_to(root))
        yield _without_bare_references(item)
    _tell(folder, passed_over)


def _references(item: Item) -> list[str]:
    return _REFERENCE.findall(_CODE.sub(" ", item.text)) if "@" in item.text else []


def _without_bare_references(item: Item) -> Item:
    """A note that only points to other files says nothing itself."""
    return item if _REFERENCE.sub("", item.text).strip() else replace(item, text="")


def _note_files(folder: Path, passed_over: list[str]) -> Iterator[Path]:
    """A link is not followed, since it could bring in a private file from outside the folder."""
    for entry in _entries(folder):
        if entry.is_symlink():
            passed_over.append(f"{entry} (a link)")
        elif entry.name.startswith("."):
            if _holds(entry, "*.md*"):
                passed_over.append(f"{entry} (hidden)")
        elif entry.is_dir():
            yield from _note_files(entry, passed_over)
        elif entry.suffix.lower() in _NOTES:
            yield entry
        else:
            passed_over.append(f"{entry} (not a note)")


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
    name_passed_over(
        root, [one.removeprefix(f"{root}{os.sep}") for one in passed_over], "To load one, name it itself."
    )


def _note(path: Path, name: str) -> Item:
    text = read_text(path)
    fields, body = split_front_matter(text, str(path)) if path.suffix.lower() in _MARKDOWN else ({}, text)
    if fields and not body.strip() and path.name.upper() != "SKILL.MD":
        log.warning(printable(f"{path} has front matter and no text, so it was passed over."))
    line = text.count("\n", 0, len(text) - len(body.lstrip())) + 1
    return Item(str(path), name, body.strip(), fields, saved_at(path), path, line, is_a_note=True)


def read_skills(folder: Path) -> Iterator[tuple[Item, Skill]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one that holds SKILL.md files.")
    passed_over: list[str] = []
    for file in _skill_files(folder, passed_over, set()):
        item = _note(file, file.relative_to(folder).as_posix())
        name = item.string("name") or file.resolve().parent.name
        description = item.string("description")
        if not description:
            raise InputError(f"{file} has no description. Add `description:` to its front matter.")
        yield item, Skill(statement=f"{name}: {description.strip()}", name=name, body=item.text)
    _tell(folder, passed_over)
