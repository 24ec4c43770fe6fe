"""Records as a folder of Markdown files, or as JSON Lines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...board import InputError, Record, data_with_classes, to_json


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
        "expiry": record.expiry and record.expiry.isoformat(),
    }
    return {name: value for name, value in fields.items() if value is not None}
