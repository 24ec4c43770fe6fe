"""What OpenAI's two APIs share."""

import json
from typing import Any

from ..board import File
from ._schemas import depth_of, parts_of_schema
from ._sdk import Json, SdkProvider
from ._settings import cannot_take
from ._wire import Prompt

_MOST_CHOICES = 1000
_MOST_PROPERTIES = 5000
_DEEPEST = 10
_LONG_ENUM = 250
_LONG_ENUM_CHARACTERS = 15_000


class OpenAIProvider(SdkProvider):
    package = "openai"
    client_class = "OpenAI"

    def check(self, prompt: Prompt) -> None:
        if isinstance(prompt.settings.get("cache"), str):
            raise cannot_take(
                self.name,
                "a lifetime for its cache",
                'It caches unasked. Put "prompt_cache_options" in "extra"',
            )

    def enforces(self, schema: Json) -> bool:
        parts = list(parts_of_schema(schema))
        choices = [part.get("enum") or [part["const"]] for part in parts if part.keys() & {"enum", "const"}]
        words = [word for group in choices for word in group if isinstance(word, str)]
        words += [name for part in parts for name in part.get("properties", ())]
        return (
            sum(map(len, choices)) <= _MOST_CHOICES
            and sum(len(part.get("properties", ())) for part in parts) <= _MOST_PROPERTIES
            and depth_of(schema) <= _DEEPEST
            and all(json.dumps(word, ensure_ascii=False) == f'"{word}"' for word in words)
            and all(
                len(group) <= _LONG_ENUM or len("".join(map(str, group))) <= _LONG_ENUM_CHARACTERS
                for group in choices
            )
        )


def cached(usage: Any, details: str) -> dict[str, int]:
    counts = usage.get(details) or {}
    return {
        "cache_read_tokens": counts.get("cached_tokens") or 0,
        "cache_write_tokens": counts.get("cache_write_tokens") or 0,
    }


def as_text(file: File) -> str:
    """A text file goes inline, since most servers take only PDFs as files."""
    return f"<file name={json.dumps(file.name or 'text', ensure_ascii=False)}>\n{file.text}\n</file>"
