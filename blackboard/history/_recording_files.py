"""A recording as a JSON file."""

import json
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..board import InputError, explain_invalid, read_text
from ._format import Recording
from ._format_upgrades import upgraded

NOTICE = (
    "This file holds the run's content: inputs, prompts, replies, results, answers and the memory it read."
)


@cache
def _adapter() -> TypeAdapter[Recording]:
    return TypeAdapter(Recording)


def write_recording(recording: Recording, path: Path) -> None:
    data = {"notice": NOTICE, **_adapter().dump_python(recording, mode="json", exclude_defaults=True)}
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(json.dumps(data, indent=1, ensure_ascii=False) + "\n")
    except FileExistsError:
        raise InputError(f"{path} exists already. Delete it, or name a new file.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that exists."
        ) from error


def read_recording(path: Path) -> Recording:
    try:
        return _adapter().validate_python(upgraded(json.loads(read_text(path))))
    except (ValidationError, json.JSONDecodeError, RecursionError) as error:
        cause = (
            explain_invalid(error) if isinstance(error, ValidationError) else f"its JSON is broken ({error})"
        )
        raise InputError(
            f"{path} is not an exported run: {cause}. Export it again with rt.export_run()."
        ) from error
