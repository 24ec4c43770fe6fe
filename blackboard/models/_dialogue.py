"""A conversation with a model towards one answer: its turns, repairs, and moves to a fallback.

Whoever holds one carries out the tool calls. Its state follows from the turns alone, so it can be rebuilt from them.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..board import CallOptions, InputError, Message, ModelInvalid, validate_count
from ..tools import strict
from ._bridges import on_a_thread
from ._failures import Rejected, Unavailable
from ._library import LibraryModel
from ._outputs import Output
from ._roles import Endpoint, Models
from ._settings import CannotTake, merged, validate_settings
from ._summaries import summarise
from ._turns import ContextFull, Slow, Steps, is_too_long, take_turn
from ._watch import Watch
from ._window import Cut, HistoryCut, Transcript, estimate
from ._wire import Prompt, Purpose, Turn, in_brief

REPAIRS = 2
# Thinking counts towards the limit, and many models think unasked.
MAX_TOKENS = 16_384
MAX_TOKENS_THINKING_HARD = 32_000
# For a model whose window is not known, a thread's turns are kept to this. Anything else waits for its refusal.
_HISTORY_TOKENS = 64_000
_SMALLEST_WINDOW = 100
_FORMAT = "Reply with only a JSON value that fits this schema:"


def without_format(sent: str) -> str:
    """A prompt without the schema, which only some providers need to have spelt out in it."""
    return re.sub(rf"(\n\n)?{_FORMAT}\n.*", "", sent).strip()


@dataclass(frozen=True)
class FinalAnswer:
    value: Any


class Dialogue:
    def __init__(
        self,
        models: Models,
        wanted: Any,
        turns: Sequence[Turn],
        options: CallOptions,
        purpose: Purpose = "step",
    ) -> None:
        """`wanted` is what `create` takes, or `str` for plain text."""
        if unknown := sorted(set(options) - CallOptions.__optional_keys__):
            known = ", ".join(sorted(CallOptions.__optional_keys__))
            raise InputError(f"A model call has no option {unknown[0]}=. Choose from {known}.")
        self._wanted = wanted
        self._output = None if wanted in (str, Message) else Output(wanted)
        self._transcript = Transcript(turns)
        self._models = models
        self._purpose = purpose
        self._role = options.get("role", "default")
        self._system = options.get("system") or ""
        self._window: int | None = None
        """The tokens that a prompt may take, if the step or a provider's refusal has said."""
        if options.get("context_tokens") is not None:
            self._window = validate_count(
                options["context_tokens"], "context_tokens=", least=_SMALLEST_WINDOW
            )
        self.has_whole_thread = False
        self._unreported: list[HistoryCut] = []
        self._opening: list[Turn] | None = list(turns)
        """The turns that it began with, until a reply has come."""
        self._settings = validate_settings(options.get("settings"))
        if options.get("max_tokens") is None:
            self._limit = None
        else:
            self._limit = validate_count(options["max_tokens"], "max_tokens=")
        self._chain = models.serving(self._role)
        self._at = 0
        """The model in use, by its place in the chain."""
        self._failed_tries = 0
        """The replies at the end of the turns that gave no valid answer, each with its request for a repair."""
        self._unsent = 0
        self._tool_sizes: dict[str, int] = {}
        self._refused: set[tuple[int, str]] = set()
        """For each model, the parts of a request that it would not take."""

    @property
    def turns(self) -> list[Turn]:
        return self._transcript.turns

    def next_move(self, tools: Sequence[dict[str, Any]], watch: Watch) -> Steps[Turn | Cut]:
        """The model's next turn, to be passed to `take`; or a cut that must first be passed to `apply`."""
        for model in self._chain:
            if isinstance(model.provider, LibraryModel) and not model.provider.is_loaded:
                yield Slow(model.provider.load, partial(on_a_thread, model.provider.load))
        if cut := (yield from self._cut_ahead(tools, watch)):
            return cut
        try:
            self._check(tools)
            turn = yield from self._ask(tools, watch)
        except (Rejected, ContextFull, CannotTake) as error:
            if cut := (yield from self._cut_after(error, tools, watch)):
                return cut
            raise
        # Only a reply shows that a cut was the right one.
        while self._unreported:
            watch.made_room(self._unreported.pop(0))
        return turn

    def apply(self, cut: Cut) -> None:
        sent_back = len(self.turns) - self._unsent
        done = self._transcript.apply(cut)
        self._unsent = self._unsent and len(self.turns) - sent_back
        self._window = cut.window or self._window
        # Without a summary, the next turn tries again.
        self.has_whole_thread &= not (done.summarised and done.summary is None)
        if self.has_whole_thread and done != HistoryCut():
            self._unreported.append(done)

    def _room(self) -> float | None:
        """The tokens that a prompt may take."""
        window: float | None = getattr(self._chain[self._at].provider, "context_window", None)
        if window == math.inf:
            return window
        for_a_prompt = window and window - min(self._limit or MAX_TOKENS, window / 4)
        return self._window or for_a_prompt

    def _size(self, tools: Sequence[dict[str, Any]]) -> int:
        return self._transcript.size + estimate(self._system) + sum(map(self._size_of_tool, tools))

    def _size_of_tool(self, tool: dict[str, Any]) -> int:
        if tool["name"] not in self._tool_sizes:
            self._tool_sizes[tool["name"]] = estimate(json.dumps(tool))
        return self._tool_sizes[tool["name"]]

    def _cut_ahead(self, tools: Sequence[dict[str, Any]], watch: Watch) -> Steps[Cut | None]:
        room = self._room()
        if room is None and self._opening and (history := self._transcript.history_size) > _HISTORY_TOKENS:
            room = self._size(tools) - history + _HISTORY_TOKENS
        if room is None or (size := self._size(tools)) <= room:
            return None
        cuttable = self._transcript.cuttable
        # What cannot be cut may fill the window by itself. A cut in each round would then gain nothing.
        target = int(max(room - (size - cuttable), room / 4) / 2)
        return (yield from self._cut_to(target, int(room), watch)) if cuttable > 1.5 * target else None

    def _cut_after(
        self, error: Exception, tools: Sequence[dict[str, Any]], watch: Watch
    ) -> Steps[Cut | None]:
        if is_too_long(error):
            window = self._size(tools) * 9 // 10
            if cut := (yield from self._cut_to(self._transcript.cuttable // 2, window, watch)):
                return replace(cut, window=window)
            return Cut(newest=True) if self._transcript.has_a_long_newest_result else None
        about_one = "attachment" in getattr(error, "about", ())
        is_not_the_steps_own = any(
            turn.parts and (turn.recalled or turn.role == "tool") for turn in self.turns
        )
        return Cut(attachments=True) if about_one and is_not_the_steps_own else None

    def _cut_to(self, target: int, room: int, watch: Watch) -> Steps[Cut | None]:
        """None if it would gain nothing."""
        turns, oldest = self._transcript.plan(target)
        if not oldest:
            return Cut(target) if turns != self.turns else None
        summary = yield from summarise(turns[oldest.start : oldest.stop], room, partial(self._aside, watch))
        return Cut(target, summary)

    def _aside(self, watch: Watch, system: str, prompt: str) -> Steps[str]:
        role = "summary" if "summary" in self._models.roles else self._role
        options = CallOptions(system=system, role=role, settings={"cache": False})
        aside = Dialogue(self._models, str, [Turn("user", prompt)], options, "summary")
        turn = yield from aside.next_move((), watch)
        if isinstance(turn, Cut) or turn.calls or not turn.text.strip():
            raise ModelInvalid("The model gave no summary.")
        return turn.text

    def _check(self, tools: Sequence[dict[str, Any]]) -> None:
        """Raise now if the model or a fallback cannot take a part or a setting, and not when the first is down."""
        for n, model in enumerate(self._chain):
            if isinstance(model.provider, LibraryModel):
                model.provider.check(self._prompt(n, tools))

    def _ask(self, tools: Sequence[dict[str, Any]], watch: Watch) -> Steps[Turn]:
        """A fallback continues from the last tool results."""
        at = self._at
        while True:
            prompt = self._prompt(at, tools)
            last = at + 1 == len(self._chain)
            if self._opening:
                sent = in_brief(prompt.system, self._opening)
            else:
                sent = "\n\n".join(turn.text for turn in self.turns[self._unsent :])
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
        self._opening = None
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
            worth_a_repair = self._output or any(
                one.role == "tool" for one in self.turns[self._transcript.rounds_from :]
            )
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
        for turn in reversed(self.turns[self._transcript.rounds_from : -1]):
            if turn.role != "tool" or turn.failed:
                return turn.text if turn.calls else ""
        return ""

    def add(self, result: Turn) -> None:
        self.turns.append(result)

    def go_on(self, turn: Turn) -> None:
        """After an answer: ask for another."""
        self._failed_tries = 0
        self.turns.append(turn)

    def _move_to(self, at: int) -> None:
        self._transcript.turns = self._without_failed_tries()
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
        return Prompt(
            system,
            tuple(turns),
            limit,
            schema,
            tuple(tools),
            settings,
            as_reply,
            fields,
            self._purpose,
            self._role,
        )

    def _enforced(self, model: Endpoint) -> dict[str, Any] | None:
        schema = strict(self._output.schema) if self._output and model.native else None
        enforces = getattr(model.provider, "enforces", None)
        if schema and (enforces is None or enforces(schema)):
            return schema
        return None


def answer_aside(
    models: Models, role: str, purpose: Purpose, wanted: Any, system: str, prompt: str, watch: Watch
) -> Steps[Any]:
    """A question of the framework's own, for the model with that role if there is one."""
    options = CallOptions(system=system, role=role if role in models.roles else "default")
    dialogue = Dialogue(models, wanted, [Turn("user", prompt)], options, purpose)
    while True:
        turn = yield from dialogue.next_move((), watch)
        if isinstance(turn, Cut) or turn.calls:
            raise ModelInvalid("The model called a tool, though it was offered none. Use another model.")
        if answer := dialogue.take(turn):
            return answer.value
