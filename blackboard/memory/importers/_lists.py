"""Files that list records: JSON, JSON Lines and CSV."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...board import InputError, Number, read_text
from ._items import Item, name_passed_over, saved_at

_TABLES = (".csv", ".tsv")
_MOST_LINES_ABOVE = 10


class _Listed(NamedTuple):
    where: str
    line: int
    fields: Any


def listed_items(path: Path) -> Iterator[Item]:
    text = read_text(path)
    saved = saved_at(path)
    found = list(_rows(path, text) if path.suffix.lower() in _TABLES else _objects(path, text))
    lacking = [one.where for one in found if not _has_text(one.fields)]
    if lacking and len(lacking) == len(found):
        raise InputError(
            f'{lacking[0]} has no text, and nor has any other. Each needs a "text", as in {{"text": "..."}}.'
        )
    name_passed_over(path, [where.removeprefix(f"{path.parent}/") for where in lacking], "They have no text.")
    for where, line, fields in found:
        if _has_text(fields):
            yield Item(where, path.name, fields["text"], fields, saved, path, line)


def _has_text(fields: Any) -> bool:
    return isinstance(fields, dict) and isinstance(fields.get("text"), str) and bool(fields["text"].strip())


def _objects(path: Path, text: str) -> Iterator[_Listed]:
    """JSON Lines, or one JSON array or object."""
    if text.lstrip().startswith("[") or text.lstrip().partition("\n")[0].strip() == "{":
        whole = _json(text, str(path), "Write one array of objects, or one object on each line")
        for n, fields in enumerate(whole if isinstance(whole, list) else [whole], 1):
            yield _Listed(f"{path}, item {n}", n, fields)
        return
    remedy = "Put one whole object on each line. A note's name ends in .md or .txt, and a table's in .csv"
    for n, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _Listed(f"{path}:{n}", n, _json(line, f"{path}:{n}", remedy))


def _json(text: str, where: str, remedy: str) -> Any:
    try:
        # Files that were joined end to end may each have begun with a byte order mark.
        return json.loads(text.lstrip("\ufeff"), parse_float=Number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). {remedy}.") from error


def _rows(path: Path, text: str) -> Iterator[_Listed]:
    above, delimiter = _find_header(path, text)
    reader = csv.reader(
        islice(io.StringIO(text), above, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = above + 1
    try:
        names = _column_names(next(reader))
        if names.count("text") > 1:
            raise InputError(f"{path} has two columns named text. Rename one.")
        line += reader.line_num
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}:{line} has more cells than the header. Put quotes round a text with {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and _column_names(cells) != names:
                yield _Listed(f"{path}:{line}", line, dict(zip(names, map(str.strip, cells), strict=False)))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}:{line} is not CSV ({error}). Check its quotation marks and its length."
        ) from error


def _find_header(path: Path, text: str) -> tuple[int, str]:
    """How many lines stand above it, such as a title, and what separates its columns."""
    for above, line in enumerate(islice(io.StringIO(text), _MOST_LINES_ABOVE)):
        for delimiter in ",;\t|":
            if "text" in _column_names(line.replace('"', "").split(delimiter)):
                return above, delimiter
    raise InputError(f"{path} has no column named text. Give that name to the column that holds the words.")


def _column_names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]
