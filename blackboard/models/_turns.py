"""One turn of one model: send, try again while that may help, meter, and check why the reply ended.

It is a generator that yields each thing to wait for, so that blocking and async callers share it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from ..board import ModelError, ModelInvalid, ModelRefused, ModelTruncated
from ._bridges import on_a_thread
from ._failures import Rejected, Unavailable
from ._roles import Endpoint
from ._thinking import AnswerOnly, without_thinking
from ._watch import LONGEST_CALL, Exchange, Watch
from ._window import TOKENS_PER_ATTACHMENT, estimate
from ._wire import Prompt, Reply, Turn

T = TypeVar("T")
RETRIES = 2
RETRIES_WHEN_BUSY = 4
_CONTINUATIONS = 10
_LONGEST_PAUSE = 60.0


@dataclass(frozen=True)
class Slow:
    """Something that takes time, in both its forms."""

    blocking: Callable[[], Any]
    awaited: Callable[[], Awaitable[Any]]


Steps: TypeAlias = Generator[Slow, Any, T]


def carry_out(steps: Steps[T]) -> T:
    resume: Callable[[], Slow] = partial(next, steps)
    while True:
        try:
            slow = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, slow.blocking())
        except Exception as error:
            resume = partial(steps.throw, error)


async def carry_out_async(steps: Steps[T]) -> T:
    resume: Callable[[], Slow] = partial(next, steps)
    while True:
        try:
            slow = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, await slow.awaited())
        except Exception as error:
            resume = partial(steps.throw, error)


def take_turn(model: Endpoint, prompt: Prompt, sent: str, watch: Watch, *, has_fallback: bool) -> Steps[Turn]:
    """A reply that the provider pauses is continued, and its pieces make one turn."""
    name = model.provider.name
    earlier = list[Turn]()
    for _ in range(_CONTINUATIONS):
        asked = replace(prompt, turns=(*prompt.turns, *earlier)) if earlier else prompt
        reply = yield from _exchange(model, asked, "" if earlier else sent, watch, has_fallback)
        _check_stop(reply, name, prompt)
        earlier.append(reply.turn)
        if reply.stop != "paused" or reply.turn.calls:
            break
    else:
        raise ModelError(f"{name} paused {_CONTINUATIONS} times in one turn. Ask for less at once.")
    native = [piece for turn in earlier for piece in turn.native or ()] or None
    return replace(earlier[-1], text=without_thinking("".join(turn.text for turn in earlier)), native=native)


def _exchange(model: Endpoint, prompt: Prompt, sent: str, watch: Watch, has_fallback: bool) -> Steps[Reply]:
    provider = model.provider
    began = time.monotonic()
    text = prompt.text
    watch.sending(provider.provider, provider.name, text)
    reply = yield from _retrying(model, prompt, watch, has_fallback)
    said = "\n".join(filter(None, [reply.turn.text, *(f"{c.name}({c.arguments})" for c in reply.turn.calls)]))
    # A server that reports no usage is not free.
    attached = (not isinstance(part, str) for turn in prompt.turns for part in turn.parts)
    taken = reply.input_tokens or estimate(text) + sum(attached) * TOKENS_PER_ATTACHMENT
    made = reply.output_tokens or estimate(said)
    dollars = model.dollars(taken, made, reply.dollars)
    took = time.monotonic() - began
    watch.received(
        Exchange(
            provider.provider,
            provider.name,
            sent,
            said,
            taken,
            made,
            dollars,
            took,
            reply.turn,
            reply.stop,
            prompt.asks_for_a_repair,
            prompt.purpose,
        )
    )
    return reply


def _retrying(model: Endpoint, prompt: Prompt, watch: Watch, has_fallback: bool) -> Steps[Reply]:
    failures = 0
    is_shown = watch.streaming and prompt.purpose == "step"
    while True:
        timeout = max(min(watch.seconds_left(), LONGEST_CALL), 0.001)
        request = prompt, timeout, AnswerOnly(watch.token) if is_shown else None
        blocking = partial(model.provider.complete, *request)
        native = getattr(model.provider, "acomplete", None)
        try:
            reply: Reply = yield Slow(
                blocking, partial(native, *request) if native else partial(on_a_thread, blocking)
            )
            return reply
        except Unavailable as error:
            failures += 1
            patient = error.busy and error.retry_after is None and not has_fallback
            if watch.retried_elsewhere:
                allowed = 0
            elif patient:
                allowed = RETRIES_WHEN_BUSY
            else:
                allowed = RETRIES
            pause = error.pause(failures)
            if failures > allowed or not pause < min(watch.seconds_left(), _LONGEST_PAUSE):
                raise
            watch.retrying(str(error), pause)
        yield Slow(partial(time.sleep, pause), partial(asyncio.sleep, pause))


class ContextFull(ModelTruncated):
    """The prompt left the reply no room."""


def is_too_long(error: Exception) -> bool:
    return isinstance(error, ContextFull) or (isinstance(error, Rejected) and "size" in error.about)


def _check_stop(reply: Reply, name: str, prompt: Prompt) -> None:
    """Before any parsing, since a reply that was cut off or refused can still be valid JSON."""
    match reply.stop:
        case "truncated":
            raise ModelTruncated(
                f"{name}'s reply was cut off (max_tokens={prompt.max_tokens}), and its thinking counts towards "
                "that. Raise it, or ask for less."
            )
        case "full":
            raise ContextFull(
                f"{name}'s reply was cut off, since its context window is full. Shorten the prompt."
            )
        case "refused":
            reason = (reply.explanation or reply.turn.text)[:500].rstrip(". ") or "no reason given"
            raise ModelRefused(f"{name} refused: {reason}. Reword the request.")
        case "schema":
            raise ModelInvalid(
                f"{name} reported schema_enforcement_failed, so its reply was discarded. Simplify the type."
            )
