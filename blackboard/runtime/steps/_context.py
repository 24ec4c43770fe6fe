"""The concrete `Context`, and the metering of its model calls."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any

from pydantic_core import to_jsonable_python

from ... import gate
from ...actions import ActionSpec
from ...board import (
    LLM,
    Authority,
    EffectCall,
    InputError,
    Message,
    ModelError,
    Principal,
    PromptLike,
    Record,
    Remembered,
    moment,
)
from ...gate import Reason
from ...memory._claims import Claim, cited_ids
from ...memory._history_cuts import add_cut
from ...memory._reader import Reader
from ...memory._results import Consultation
from ...models import Exchange, HistoryCut, ModelCaller, Turn
from ...store import Edge, Tx, link, records
from ...tools import Tool, as_json
from .._calls import Call, idempotency_key
from .._events import Token
from .._model_events import Reporting
from .._outcomes import Usage
from ..drivers import Attempt
from ..journal import rows
from ._interface import StepRuntime
from ._prohibitions import prohibitions_on, rules_quoted
from ._results import results_of_action, results_of_tool
from ._stored_prompts import place_in_thread

_READINGS_KEPT = 8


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
        if self._as_of:
            return self._as_of
        rt = self._rt
        call = self._call
        now = rt.host.world.now()
        if len(call.clock) < _READINGS_KEPT:
            call.clock.append(now)
        return moment(now)

    @property
    def cancelled(self) -> bool:
        return self._attempt.cancelled or self._rt.tasks.unwanted

    @property
    def calls(self) -> Sequence[EffectCall]:
        if self._call.calls is None:
            raise InputError(
                "ctx.calls is for guards, since advice may have chosen those calls. Read it in an @agent.guard."
            )
        self._call.read_calls = True
        # Copies, so that no guard can change what the next one reads.
        copies = zip(
            self._call.calls, to_jsonable_python([one.arguments for one in self._call.calls]), strict=True
        )
        return [EffectCall(one.name, arguments, one.state, one.run_id) for one, arguments in copies]

    @cached_property
    def llm(self) -> LLM:
        rt = self._rt
        call = self._call
        item = self._item
        return ModelCaller(
            rt.host.world.models(item), StepWatch(rt, call, self._attempt, item), rt.tasks.loop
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


def recall_for(rt: StepRuntime, call: Call, attempt: Attempt, item: int) -> Reader:
    view = replace(rt.recorder.view(call), item=item, up_to=call.up_to)
    start = rt.state.start
    turn = None if start.own_thread else start.turn
    return rt.host.world.reader(view, start.own_thread or rt.thread, attempt.recalled, turn, rt.principal)


class StepWatch(Reporting):
    """Holds a step's model calls to the budget and the timeout, and has them journalled.

    A loop passes `keep`, and commits each row together with the reply, which already holds the words.
    """

    def __init__(
        self,
        rt: StepRuntime,
        call: Call,
        attempt: Attempt,
        item: int = 0,
        keep: Callable[[rows.ModelCall], None] | None = None,
    ) -> None:
        super().__init__(rt.run_id, call.step, rt.emit_from_step)
        self._keep = keep
        self._item = item
        self._results: list[list[Any]] = []
        """Of the tools that `ctx.llm` has called since the last reply."""
        self._rt = rt
        self._call = call
        self._attempt = attempt
        self.streaming = rt.streaming
        self.retried_elsewhere = call.spec.retry > 0
        outputs = (
            (out for outs in call.spec.outcomes for out in outs) if isinstance(call.spec, ActionSpec) else ()
        )
        self._may_reply = bool(rt.thread) and any(out.cls is Message for out in outputs)
        self._is_the_reply = self._may_reply and keep is not None

    def asking(self, prompt: PromptLike, for_text: bool) -> None:
        """A step may also ask for things that are not for its requester's eyes. Those are not put as messages."""
        last = prompt[-1] if isinstance(prompt, list | tuple) and prompt else prompt
        self._is_the_reply = self._may_reply and for_text and isinstance(last, Message)

    def seconds_left(self) -> float:
        deadline = self._attempt.deadline
        return min(self._rt.meter.seconds_left, deadline - time.monotonic() if deadline else float("inf"))

    def sending(self, provider: str, model: str, text: str) -> None:
        self._require_wanted()
        if ending := self._rt.meter.spent("tokens", "dollars", before_more=True):
            self._rt.meter.refused = ending
            raise ModelError(f"The run made no more model calls: {ending.reason}.")
        if self._is_the_reply:
            self._begin_reply()
        super().sending(provider, model, text)

    def _begin_reply(self) -> None:
        """If the run stops now, its thread keeps what was streamed, so it must know what that rests on."""
        unfinished = self._rt.unfinished
        unfinished.pieces = []
        recalled = {id: int(record.authority) for id, record in self._attempt.recalled.items()}
        unfinished.read = {id: int(then[0]) for id, then in self._call.read.items()} | recalled
        consulted = (result for one in self._attempt.consulted for result in one.results)
        unfinished.results = [*consulted, *results_of_action(self._rt.graph.name, self._call.spec)]

    def token(self, text: str) -> None:
        if self._attempt.cancelled:
            self._require_wanted()
        if self._is_the_reply:
            self._rt.unfinished.pieces.append(text)
        rt = self._rt
        is_aside = bool(rt.state.start.own_thread or (rt.thread and not self._is_the_reply))
        rt.emit_from_step(Token(rt.run_id, self._call.step, text, is_aside))

    def retrying(self, reason: str, seconds: float) -> None:
        self._require_wanted()
        if self._is_the_reply:
            self._rt.unfinished.pieces = []
        super().retrying(reason, seconds)

    def made_room(self, cut: HistoryCut) -> None:
        rt = self._rt
        if rt.thread and not rt.state.start.own_thread:
            keep = partial(add_cut, place=place_in_thread(rt), cut=cut, agent=rt.graph.name)
            rt.tasks.post(partial(rt.journal.write, keep, audited=True))

    def spent(self, done: Exchange, usage: Usage) -> None:
        rt = self._rt
        call = self._call
        rt.meter.spend(usage)
        call.used_a_model = True
        is_an_aside = done.purpose != "step"
        if self._is_the_reply and not is_an_aside:
            was_cut_off = done.stop == "truncated" and bool(self._keep or self.streaming)
            rt.unfinished.pieces = [done.turn.text] if was_cut_off else []
        words: dict[str, Any] = {"sent": done.sent, "reply": done.reply}
        if done.turn.calls or done.stop != "end":
            calls = [[one.name, one.arguments] for one in done.turn.calls]
            words |= {"text": done.turn.text, "calls": calls, "stop": done.stop}
        if done.repair:
            words["repair"] = True
        if self._results and not is_an_aside:
            words["results"] = self._results
            self._results = []
        row = rows.ModelCall(
            node=call.node,
            step=call.step,
            model=done.model,
            usage=list(vars(usage).values()),
            item=self._item,
            seconds=round(done.seconds, 3),
            aside=is_an_aside,
            content=None if call.probing or self._keep or is_an_aside else words,
        )
        if self._keep:
            self._keep(row)
        elif call.judging:
            row = replace(row, node=f"{call.node}/{call.judging}", of=call.node)
            rt.tasks.post(
                partial(
                    rt.journal.write,
                    partial(self._add_quoting, call.judging, row),
                    audited=True,
                    even_if_stopped=True,
                )
            )
        else:
            rt.tasks.post(partial(rt.journal.append, row, even_if_stopped=True))

    def returned(self, tool: str, result: Turn) -> None:
        self._results.append([result.text, result.failed])
        super().returned(tool, result)

    def refusal(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        """Nobody can be asked in the middle of a step, so a prohibition that is in doubt refuses the call too."""
        rt = self._rt
        spec = rt.graph.spec_for(tool, self._call.spec)
        found = rt.journal.read(lambda tx: prohibitions_on(rt, tx, spec, [as_json(dict(arguments))]))
        reasons: list[Reason] = [*found.prohibited, *found.doubts]
        if reasons:
            self._call.unrecorded.others += rt.journal.read(lambda tx: rules_quoted(tx, reasons[:1]))
        return gate.in_words(reasons[:1]) or None

    def ran(self, tool: Tool, arguments: Mapping[str, Any], result: Turn, error: Exception | None) -> None:
        graph = self._rt.graph
        spec = graph.spec_for(tool, self._call.spec)
        results = results_of_tool(graph, self._call.spec, spec, arguments, result, error, vouches=True)
        self._attempt.consulted.append(Consultation(as_json(dict(arguments)), result.text, results))

    def _add_quoting(self, memory: str, row: rows.ModelCall, tx: Tx) -> None:
        """A rule's prompt may quote its candidate, so erasing that must reach it."""
        link(tx, [*self._rt.recorder.sources(self._call), memory], row.node, Edge.QUOTED)
        self._rt.journal.add(row if records.load(tx, [memory]) else replace(row, content=None))

    def _require_wanted(self) -> None:
        if self._attempt.cancelled or self._rt.tasks.unwanted:
            raise ModelError(f"{self._call.spec.name} was cancelled, so its model call was given up.")
