"""Tell listeners of model calls, and count those that are made outside a run."""

import threading
from collections.abc import Callable, Sequence

from ..board import DEFAULT_SCOPE, LLM, ModelRefused
from ..models import Exchange, ModelCaller, Models, ToolCall, Turn, Watch
from ..store import Database, audit
from ._events import (
    Event,
    Listener,
    ModelInput,
    ModelOutput,
    ModelRetrying,
    Token,
    ToolCalled,
    ToolReturned,
    Veto,
)
from ._outcomes import Usage


class Reporting(Watch):
    """Turns a model call's progress into events. `emit` returns what the listeners did."""

    def __init__(self, run_id: str, step: str, emit: Callable[[Event], Sequence[object]]) -> None:
        self._where = run_id, step
        self._emit = emit

    def spent(self, done: Exchange, usage: Usage) -> None:
        """Called before any listener can veto the reply, since it has been paid for."""

    def sending(self, provider: str, model: str, text: str) -> None:
        self._ask(ModelInput(*self._where, provider, model, text))

    def token(self, text: str) -> None:
        self._emit(Token(*self._where, text))

    def retrying(self, reason: str, seconds: float) -> None:
        self._emit(ModelRetrying(*self._where, reason, seconds))

    def received(self, done: Exchange) -> None:
        self.spent(done, usage := Usage(1, done.input_tokens, done.output_tokens, done.dollars))
        self._ask(ModelOutput(*self._where, done.provider, done.model, done.reply, usage, done.seconds))

    def calling(self, tool: str, call: ToolCall) -> None:
        self._emit(ToolCalled(*self._where, tool, call.arguments, call.id))

    def returned(self, tool: str, result: Turn) -> None:
        self._emit(
            ToolReturned(*self._where, tool, result.text, result.failed, result.call_id, result.error_type)
        )

    def _ask(self, event: Event) -> None:
        if veto := next((answer for answer in self._emit(event) if isinstance(answer, Veto)), None):
            raise ModelRefused(f"A listener vetoed this {type(event).__name__}: {veto.reason}")


class OutsideRuns:
    """The model calls of `learn`, `extract`, `summarize` and `route`."""

    def __init__(self, db: Database, models: Models, listeners: Sequence[Listener]) -> None:
        self.usage: dict[str, Usage] = {}
        self._db = db
        self.models = models
        self._listeners = listeners
        self._lock = threading.Lock()

    def llm(self, purpose: str, scope: str = DEFAULT_SCOPE) -> LLM:
        return ModelCaller(self.models, self.watch(purpose, scope))

    def watch(self, purpose: str, scope: str) -> Watch:
        outside = self

        class Counting(Reporting):
            def spent(self, done: Exchange, usage: Usage) -> None:
                outside.count(purpose, scope, done.model, usage)

        return Counting("", purpose, lambda event: [tell(event) for tell in self._listeners])

    def count(self, purpose: str, scope: str, model: str, usage: Usage) -> None:
        with self._lock:
            self.usage[purpose] = self.usage.get(purpose, Usage()) + usage
        with self._db.write(scope) as tx:
            audit.log(tx, "model-call", "", {"for": purpose, "model": model, **vars(usage)})
