"""A conversation with a model towards one answer: its turns, repairs, and moves to a fallback.

Whoever holds one carries out the tool calls. Its state follows from the turns alone, so it can be rebuilt from them.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..board import (
    CallOptions,
    File,
    Image,
    InputError,
    Message,
    ModelInvalid,
    Part,
    PromptLike,
    validate_count,
)
from ._bridges import on_a_thread
from ._failures import Rejected, Unavailable
from ._library import LibraryModel
from ._outputs import Output
from ._roles import Endpoint, Models
from ._schemas import strict
from ._settings import merged, validate_settings
from ._turns import ContextFull, Slow, Steps, take_turn
from ._watch import Watch
from ._wire import Prompt, Turn

REPAIRS = 2
# Thinking counts towards the limit, and many models think unasked.
MAX_TOKENS = 16_384
MAX_TOKENS_THINKING_HARD = 32_000
_LEFT_OUT = "(This was left out, to fit the context window.)"
_ATTACHMENT_SIZE = 5000
_FORMAT = "Reply with only a JSON value that fits this schema:"


def without_format(sent: str) -> str:
    """A prompt without the schema, which only some providers need to have spelt out in it."""
    return re.sub(rf"(\n\n)?{_FORMAT}\n.*", "", sent).strip()


def is_too_long(error: Exception) -> bool:
    return isinstance(error, ContextFull) or (isinstance(error, Rejected) and "size" in error.about)


@dataclass(frozen=True)
class FinalAnswer:
    value: Any


def turns_of(prompt: PromptLike) -> list[Turn]:
    """Strings and attachments that stand outside a message are the user's, and neighbours make one turn."""
    given = prompt if isinstance(prompt, list | tuple) else [prompt]
    turns: list[Turn] = []
    loose: list[Part] = []
    for item in (*given, None):
        if isinstance(item, str | Image | File):
            loose.append(item)
            continue
        if item is not None and not isinstance(item, Message):
            raise InputError(
                f"A prompt is a string, or a list of strings, Image, File and Message, not a {type(item).__name__}. "
                "Turn it into one of those, with render() for advice."
            )
        for role, parts in [("user", loose), *([(item.role, item.parts)] if item else [])]:
            if kept := [part for part in parts if not isinstance(part, str) or part.strip()]:
                turns.append(Turn.of("user" if role == "user" else "assistant", kept))
        loose = []
    if not turns or any(item is None for item in given):
        raise InputError("A prompt must be a non-empty string, or a list with something in it and no None.")
    if turns[-1].role != "user":
        raise InputError(
            "A prompt must end with something from the user. Add a string or a Message.user(...)."
        )
    if any(turn.parts for turn in turns if turn.role == "assistant"):
        raise InputError("No provider takes an attachment in an assistant's message. Put it in a user's.")
    return turns


class Dialogue:
    def __init__(self, models: Models, wanted: Any, turns: Sequence[Turn], options: CallOptions) -> None:
        """`wanted` is what `create` takes, or `str` for plain text."""
        if unknown := sorted(set(options) - CallOptions.__optional_keys__):
            known = ", ".join(sorted(CallOptions.__optional_keys__))
            raise InputError(f"A model call has no option {unknown[0]}=. Choose from {known}.")
        self._wanted = wanted
        self._output = None if wanted in (str, Message) else Output(wanted)
        self.turns = list(turns)
        self._history = len(self.turns) - 1
        """How many of the turns came before the one that asks."""
        self._system = options.get("system") or ""
        self._settings = validate_settings(options.get("settings"))
        if options.get("max_tokens") is None:
            self._limit = None
        else:
            self._limit = validate_count(options["max_tokens"], "max_tokens=")
        self._chain = models.serving(options.get("role", "default"))
        self._at = 0
        """The model in use, by its place in the chain."""
        self._failed_tries = 0
        """The replies at the end of the turns that gave no valid answer, each with its request for a repair."""
        self._unsent = 0
        self._is_checked = False
        self._refused: set[tuple[int, str]] = set()
        """For each model, the parts of a request that it would not take."""

    def _check(self, tools: Sequence[dict[str, Any]]) -> Steps[None]:
        """Raise now if the model or a fallback cannot take a part or a setting, and not when the first is down."""
        for n, model in enumerate(self._chain):
            if isinstance(model.provider, LibraryModel):
                if not model.provider.is_loaded:
                    yield Slow(model.provider.load, partial(on_a_thread, model.provider.load))
                model.provider.check(self._prompt(n, tools))
        self._is_checked = True

    def ask(self, tools: Sequence[dict[str, Any]], watch: Watch) -> Steps[Turn]:
        """The model's next turn, to be passed to `take`. A fallback continues from the last tool results."""
        if not self._is_checked:
            yield from self._check(tools)
        at = self._at
        while True:
            prompt = self._prompt(at, tools)
            last = at + 1 == len(self._chain)
            sent = (
                prompt.text
                if not self._unsent
                else "\n\n".join(turn.text for turn in self.turns[self._unsent :])
            )
            try:
                turn = yield from take_turn(self._chain[at], prompt, sent, watch, has_fallback=not last)
                return replace(turn, model=at)
            except (Rejected, ContextFull) as error:
                if not self._give_way(at, prompt, error):
                    raise
                watch.retrying(str(error), 0)
            # A refusal or a veto is an answer, and is not shopped around.
            except (Unavailable, ModelInvalid) as error:
                if last:
                    raise
                at += 1
                watch.retrying(str(error), 0)

    def _give_way(self, at: int, prompt: Prompt, error: Rejected | ContextFull) -> bool:
        """True if the request can be sent again without what the provider would not take."""
        about = error.about if isinstance(error, Rejected) else {"size"}
        if "schema" in about and prompt.schema:
            self._refused.add((at, "schema"))
        elif "limit" in about and self._limit is None and prompt.max_tokens:
            self._refused.add((at, "limit"))
        else:
            return False
        return True

    def take(self, turn: Turn) -> FinalAnswer | None:
        """Add the model's turn, and return its answer. None if it calls tools, or must be asked again."""
        if turn.model != self._at:
            self._move_to(min(turn.model, len(self._chain) - 1))
        self.turns.append(turn)
        self._unsent = len(self.turns)
        if turn.calls:
            self._failed_tries = 0
            return None
        self._failed_tries += 1
        if not turn.text.strip():
            with suppress(ValueError):
                return FinalAnswer(self._value(self._said_beside_its_calls()))
        try:
            return FinalAnswer(self._value(turn.text))
        except ValueError as problem:
            self.turns.append(
                Turn("user", f"That reply cannot be used: {problem}. {self._instruction}", repair=True)
            )
            # After a tool has run, asking again is better than failing.
            worth_a_repair = self._output or any(one.role == "tool" for one in self.turns[self._history :])
            if worth_a_repair and self._failed_tries <= REPAIRS:
                return None
            if self._at + 1 < len(self._chain):
                self._move_to(self._at + 1)
                return None
            name = self._chain[self._at].provider.name
            if self._output is None:
                raise ModelInvalid(
                    f"{name} gave an empty reply. Reword the prompt, or use another model."
                ) from None
            raise ModelInvalid(
                f"{name} gave no valid {self._output.name} in {self._failed_tries} tries: {problem}. "
                "Simplify the type, or use a stronger model."
            ) from problem

    def _said_beside_its_calls(self) -> str:
        """In the last round. If a call failed, what the model said before it knew that is no answer."""
        for turn in reversed(self.turns[self._history : -1]):
            if turn.role != "tool" or turn.failed:
                return turn.text if turn.calls else ""
        return ""

    def add(self, result: Turn) -> None:
        self.turns.append(result)

    def go_on(self, turn: Turn) -> None:
        """After an answer: ask for another."""
        self._failed_tries = 0
        self.turns.append(turn)

    def would_cut(self) -> int:
        return len(self._to_cut())

    def cut(self) -> None:
        """Make room: leave out the older half of the tool results, by size, or once those are gone, of the history."""
        for n in self._to_cut():
            self.turns[n] = replace(self.turns[n], text=_LEFT_OUT, parts=())

    def _to_cut(self) -> list[int]:
        sizes = {n: len(turn.text) + _ATTACHMENT_SIZE * bool(turn.parts) for n, turn in enumerate(self.turns)}
        long = [n for n, size in sizes.items() if size > len(_LEFT_OUT)]
        places = [n for n in long if self.turns[n].role == "tool"] or [n for n in long if n < self._history]
        chosen = []
        room = sum(sizes[n] for n in places) / 2
        for n in places:
            if room > 0:
                chosen.append(n)
                room -= sizes[n]
        return chosen

    def _move_to(self, at: int) -> None:
        self.turns = self._without_failed_tries()
        self._at = at
        self._failed_tries = 0
        self._unsent = min(self._unsent, len(self.turns))

    def _without_failed_tries(self) -> list[Turn]:
        return self.turns[: len(self.turns) - 2 * self._failed_tries]

    def _value(self, text: str) -> Any:
        if self._output:
            return self._output.parse(text)
        if not text.strip():
            raise ValueError("it is empty")
        return text if self._wanted is str else Message.assistant(text)

    @property
    def _instruction(self) -> str:
        schema = json.dumps(self._output.schema, ensure_ascii=False) if self._output else ""
        return schema and f"{_FORMAT}\n{schema}"

    def _prompt(self, at: int, tools: Sequence[dict[str, Any]]) -> Prompt:
        model = self._chain[at]
        system = self._system
        settings = merged(model.settings, self._settings)
        turns = self.turns
        if at != self._at:
            turns = self._without_failed_tries()
        if at:
            # One model's reasoning and signatures mean nothing to another.
            turns = [
                replace(turn, native=None) if turn.native and turn.model != at else turn for turn in turns
            ]
        # Some servers call no tool once a format is set, and compatible ones may ignore the format.
        schema = None if tools or (at, "schema") in self._refused else self._enforced(model)
        if self._output and (not schema or model.provider.provider == "openai-chat"):
            system = f"{system}\n\n{self._instruction}".strip()
        usual = (
            MAX_TOKENS_THINKING_HARD if settings.get("reasoning") in ("high", "xhigh", "max") else MAX_TOKENS
        )
        limit = self._limit or (None if (at, "limit") in self._refused else usual)
        as_reply = self._output.as_reply if self._output else None
        fields = tuple(self._output.schema.get("properties", ())) if self._output else ()
        return Prompt(system, tuple(turns), limit, schema, tuple(tools), settings, as_reply, fields)

    def _enforced(self, model: Endpoint) -> dict[str, Any] | None:
        schema = strict(self._output.schema) if self._output and model.native else None
        enforces = getattr(model.provider, "enforces", None)
        if schema and (enforces is None or enforces(schema)):
            return schema
        return None
