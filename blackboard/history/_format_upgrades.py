"""Bring a run that an earlier release exported to today's format, as it is read."""

import json
from contextlib import suppress
from typing import Any

from ..store import person

_MODEL_ERRORS = ("ModelError:", "Unavailable:", "Rejected:", "ModelRefused:")


def upgraded(data: Any) -> Any:
    """Anything that is not a well-formed export is left as it is, for validation to refuse."""
    with suppress(LookupError, TypeError, AttributeError):
        if data["format"] == 1:
            _from_format_1(data)
        if data["format"] == 2:
            _from_format_2(data)
    return data


def _from_format_1(data: dict[str, Any]) -> None:
    """Fill in the fields whose facts format 1 had only in the text of its errors and prompts."""
    data["format"] = 2
    for step in data["steps"]:
        error = step.get("error") or ""
        step["newest_record"] = step.pop("horizon", None)
        step["model_failed"] = error.startswith(_MODEL_ERRORS) or "model call raised" in error
        if step.get("replies") or (error and "No model is" not in error):
            data["has_model"] = True
        for reply in step.get("replies", ()):
            prompt = reply["prompt"]
            reply["repair"] = prompt == [""] or bool(
                prompt and prompt[0].startswith("That reply cannot be used")
            )
    for answer in data.get("answers", ()):
        if answer.pop("maybe_rewritten", False) and answer["state"] == "open":
            answer["about"] = None


def _from_format_2(data: dict[str, Any]) -> None:
    """A reply kept only the lowest authority behind it, and for whom it was made. Those become its sources."""
    data["format"] = 3
    data["only_memory_counted"] = True
    for row in data.get("memories", {}).values():
        row["giver"] = row["authority"]
        notes = json.loads(row["origin"])
        if "made_for" in notes:
            origins = [
                [person(notes.pop("made_for")), row["authority"], ""],
                [row["id"], min(notes.pop("made_from"), 3), ""],
            ]
            notes["supports"][0]["origins"] = origins
            row["origin"] = json.dumps(notes)
