"""Records as a folder of Markdown files, or as JSON Lines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...board import Authority, InputError, Record, data_with_classes, printable, to_json
from ...store import PROHIBITION, Tx, records
from ...store.records import StoredRecord
from .._known_rules import all_rules
from .._overview import listed
from .._rows import giver_of
from .._sources import has_unknown_sources
from ._items import log


def to_export(tx: Tx, scope: str | None) -> list[tuple[Record, dict[str, Any]]]:
    """The live records, and those that wait for a person, each with the fields that describe it."""
    rows = records.find(tx, {"under": scope, "listed": True})
    in_doubt = {rule.id: rule for rule in all_rules(tx, scope) if rule.review}
    for id in (id for id, rule in in_doubt.items() if rule.state == "erased"):
        log.warning(
            printable(f"The rule {id} is in doubt, and was not exported, since its words were erased.")
        )
    found = []
    for row, record in zip(rows, listed(tx, rows), strict=True):
        if record.state == "live":
            found.append((record, _describe(record) | _standing(row)))
        elif record.packed and (
            record.id in in_doubt or (record.state == "held" and not _has_expired(tx, row))
        ):
            found.append((record, _describe(record) | _standing(row) | {"held": True}))
    return found


def _has_expired(tx: Tx, row: StoredRecord) -> bool:
    return row.expires is not None and row.expires <= tx.now


def _standing(row: StoredRecord) -> dict[str, Any]:
    """What a load must know so as not to make the record count for more, or a rule for less."""
    name, giver = giver_of(row)
    fields = {
        "review": bool(row.doubts),
        "learned_from": row.learned_from,
        "unknown_sources": has_unknown_sources(row),
        "giver": row.type and giver > row.authority and Authority(giver).name,
        "binds_only": row.role == PROHIBITION and giver < Authority.MEMBER and name,
    }
    return {field: value for field, value in fields.items() if value}


def write_records(path: Path, described: Iterable[tuple[Record, dict[str, Any]]]) -> None:
    """A `.jsonl` path gets one file, and any other a folder of Markdown."""
    import yaml

    if path.suffix.lower() in (".json", ".md", ".csv", ".txt"):
        raise InputError(
            f"Cannot export to a {path.suffix} file. Name a .jsonl file, or a folder for Markdown."
        )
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
    if record.packed:
        data = {
            name: value for name, value in data_with_classes(record.packed).items() if name != "statement"
        }
    else:
        data = {}
    fields = {
        "id": record.id,
        "type": record.type,
        "key": record.key,
        "subject": record.subject,
        "title": record.title,
        "status": record.status,
        "fields": data or None,
        "exact": record.packed and record.packed.get("exact"),
        "scope": record.scope,
        "source": record.source,
        "speakers": list(record.speakers),
        "authority": record.authority.name,
        "confidence": record.confidence,
        "at": record.at.isoformat(),
        "expiry": record.expiry.isoformat() if record.expiry and record.state != "expired" else None,
    }
    return {name: value for name, value in fields.items() if value is not None}
