"""The concrete `Context`, and the metering of its model calls."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ..board import (
    LLM,
    Authority,
    InputError,
    ModelError,
    ModelRefused,
    Principal,
    Record,
    Remembered,
    digest,
    moment,
)
from ..llm import Exchange, Session
from ..memory import Claim, Reader, View, cited_ids
from ._calls import Call
from ._events import Event, ModelInput, ModelOutput, Token, Veto
from ._outcomes import Usage
from ._workers import Attempt

if TYPE_CHECKING:
    from ._engine import Engine


class StepContext:
    def __init__(self, engine: "Engine", call: Call, attempt: Attempt, item: int) -> None:
        self._engine = engine
        self._call = call
        self._attempt = attempt
        self._item = item
        self._claims: list[Claim] = []
        self._recall: Reader | None = None

    @property
    def run_id(self) -> str:
        return self._engine.run_id

    @property
    def scope(self) -> str:
        return self._engine.journal.scope

    @property
    def principal(self) -> Principal | None:
        return self._engine.principal

    @property
    def idempotency_key(self) -> str:
        return idempotency_key(self._call, self._item)

    @property
    def now(self) -> datetime:
        return moment(self._engine.host.db.now())

    @property
    def cancelled(self) -> bool:
        return self._attempt.cancelled or self._engine.workers.closing

    @cached_property
    def llm(self) -> LLM:
        return Session(self._engine.host.models, _Watch(self._engine, self._call, self._attempt))

    def remember(
        self,
        value: Remembered,
        *,
        key: str | None = None,
        confidence: float = 1.0,
        ttl: timedelta | None = None,
        subject: str | None = None,
        evidence: Iterable[Record | Remembered | str] = (),
    ) -> None:
        if self._call.spec.role == "promotion":
            raise InputError(
                "A promotion judges memory and does not write it. Call ctx.remember() in an action."
            )
        copy = value.model_copy(deep=True) if isinstance(value, Remembered) else value
        self._claims.append(
            Claim(
                copy,
                cited_ids(evidence),
                self.scope,
                key,
                confidence,
                ttl,
                subject,
                ceiling=Authority.AGENT,
                run_id=self._engine.root_id,
                step=f"{self._engine.graph.name}/{self._call.spec.name}",
            )
        )

    def _reader(self) -> Reader:
        view = View(self.scope, self._engine.root_id, self._call.node)
        self._recall = self._recall or self._engine.host.memory._reader(view, self._engine.thread)
        return self._recall


def idempotency_key(call: Call, item: int) -> str:
    return digest(call.node, item)[:32]


class _Watch:
    """Holds a step's model calls to the budget, the timeout and the listeners, and has them journalled."""

    def __init__(self, engine: "Engine", call: Call, attempt: Attempt) -> None:
        self._engine = engine
        self._call = call
        self._attempt = attempt
        self.streaming = engine.streaming
        self.retried_elsewhere = call.spec.retry > 0

    def seconds_left(self) -> float:
        deadline = self._attempt.deadline
        return min(self._engine.meter.seconds_left, deadline - time.monotonic() if deadline else float("inf"))

    def sending(self, provider: str, model: str, text: str) -> None:
        engine = self._engine
        if self._attempt.cancelled or engine.workers.closing:
            raise ModelError(f"{self._call.spec.name} was cancelled, so its model call was not made.")
        if reason := engine.meter.spent("tokens", "dollars", before_more=True):
            engine.meter.refused = reason
            raise ModelError(f"The run made no more model calls: {reason}.")
        self._ask(ModelInput(engine.run_id, self._call.spec.name, provider, model, text))

    def token(self, text: str) -> None:
        self._engine.emit(Token(self._engine.run_id, self._call.spec.name, text))

    def received(self, done: Exchange) -> None:
        engine, usage = self._engine, Usage(1, done.input_tokens, done.output_tokens, done.dollars)
        engine.meter.spend(usage)
        facts = {"step": self._call.spec.name, "model": done.model, "usage": list(vars(usage).values())}
        engine.workers.post(
            partial(engine.record_call, self._call, facts, {"sent": done.sent, "reply": done.reply})
        )
        self._ask(
            ModelOutput(
                engine.run_id,
                self._call.spec.name,
                done.provider,
                done.model,
                done.reply,
                usage,
                done.seconds,
            )
        )

    def _ask(self, event: Event) -> None:
        if veto := next((answer for answer in self._engine.emit(event) if isinstance(answer, Veto)), None):
            raise ModelRefused(f"A listener vetoed this {type(event).__name__}: {veto.reason}")
