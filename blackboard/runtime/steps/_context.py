"""The concrete `Context`, and the metering of its model calls."""

import copy
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial

from ...board import (
    LLM,
    Authority,
    EffectCall,
    InputError,
    ModelError,
    Principal,
    Record,
    Remembered,
    moment,
)
from ...llm import Exchange, Session
from ...memory import Claim, Reader, cited_ids
from .._calls import Call, idempotency_key
from .._metering import Reporting
from .._outcomes import Usage
from ..drivers import Attempt
from ..journal import rows
from ._interface import StepRuntime


class StepContext:
    def __init__(
        self, rt: StepRuntime, call: Call, attempt: Attempt, item: int, as_of: datetime | None
    ) -> None:
        self._rt = rt
        self._call = call
        self._attempt = attempt
        self._item = item
        self._as_of = as_of

    @property
    def run_id(self) -> str:
        return self._rt.run_id

    @property
    def scope(self) -> str:
        return self._rt.journal.scope

    @property
    def principal(self) -> Principal | None:
        return self._rt.principal

    @property
    def idempotency_key(self) -> str:
        return idempotency_key(self._call.node, self._item)

    @property
    def now(self) -> datetime:
        return self._as_of or moment(self._rt.host.db.now())

    @property
    def cancelled(self) -> bool:
        return self._attempt.cancelled or self._rt.tasks.unwanted

    @property
    def calls(self) -> Sequence[EffectCall]:
        if self._call.calls is None:
            raise InputError(
                "ctx.calls is for guards, since advice may have chosen those calls. Read it in an @agent.guard."
            )
        return copy.deepcopy(self._call.calls)

    @cached_property
    def llm(self) -> LLM:
        return Session(
            self._rt.host.models, StepWatch(self._rt, self._call, self._attempt), self._rt.tasks.loop
        )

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
        if self._call.spec.role == "guard":
            raise InputError("A guard judges a call and writes no memory. Call ctx.remember() in the tool.")
        kept = value.model_copy(deep=True) if isinstance(value, Remembered) else value
        self._attempt.claims.append(
            Claim(
                kept,
                cited_ids(evidence),
                self.scope,
                key,
                confidence,
                ttl,
                subject,
                ceiling=Authority.AGENT,
                run_id=self._rt.root_id,
                step=f"{self._rt.graph.name}/{self._call.spec.name}",
            )
        )


def recall_for(rt: StepRuntime, call: Call, attempt: Attempt) -> Reader:
    host, thread = rt.host, (rt.state.start.content or {}).get("thread")
    view, turn = rt.recorder.view(call), rt.state.start.turn
    return Reader(host.db, view, host.search, thread, attempt.recalled, turn, rt.principal)


class StepWatch(Reporting):
    """Holds a step's model calls to the budget and the timeout, and has them journalled.

    A loop passes `keep`, and commits each row together with the reply, which already holds the words.
    """

    def __init__(
        self,
        rt: StepRuntime,
        call: Call,
        attempt: Attempt,
        keep: Callable[[rows.ModelCall], None] | None = None,
    ) -> None:
        super().__init__(rt.run_id, call.step, rt.emit_from_step)
        self._keep = keep
        self._rt = rt
        self._call = call
        self._attempt = attempt
        self.streaming = rt.streaming
        self.retried_elsewhere = call.spec.retry > 0

    def seconds_left(self) -> float:
        deadline = self._attempt.deadline
        return min(self._rt.meter.seconds_left, deadline - time.monotonic() if deadline else float("inf"))

    def sending(self, provider: str, model: str, text: str) -> None:
        self._require_wanted()
        if reason := self._rt.meter.spent("tokens", "dollars", before_more=True):
            self._rt.meter.refused = reason
            raise ModelError(f"The run made no more model calls: {reason}.")
        super().sending(provider, model, text)

    def token(self, text: str) -> None:
        if self._attempt.cancelled:
            self._require_wanted()
        super().token(text)

    def retrying(self, reason: str, seconds: float) -> None:
        self._require_wanted()
        super().retrying(reason, seconds)

    def spent(self, done: Exchange, usage: Usage) -> None:
        rt, call = self._rt, self._call
        rt.meter.spend(usage)
        # A rule's prompt may quote its candidate, which no edge ties to this step.
        words = (
            None
            if call.spec.candidate or call.probing or self._keep
            else {"sent": done.sent, "reply": done.reply}
        )
        row = rows.ModelCall(
            node=call.node,
            step=call.step,
            model=done.model,
            usage=list(vars(usage).values()),
            content=words,
        )
        if self._keep:
            self._keep(row)
        else:
            rt.tasks.post(partial(rt.journal.append, row, even_if_stopped=True))

    def _require_wanted(self) -> None:
        if self._attempt.cancelled or self._rt.tasks.unwanted:
            raise ModelError(f"{self._call.spec.name} was cancelled, so its model call was given up.")
