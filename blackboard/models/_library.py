"""A model that pydantic-ai talks to. That library takes seconds to import, so it is loaded at the first call."""

import threading
from functools import partial
from typing import TYPE_CHECKING, Any

from ..board import InputError
from ._bridges import HomeLoop, background_loop, is_async
from ._wire import OnToken, Prompt, Reply

if TYPE_CHECKING:
    from ._adapter import Adapter

SDKS = {"anthropic": "anthropic", "openai": "openai", "openai-chat": "openai"}
"""The prefixes that take a `client=`, each with the package that it comes from."""


class LibraryModel:
    def __init__(self, model: Any, client: Any) -> None:
        """`model` is a name such as `"anthropic:NAME"`, or one of pydantic-ai's model objects."""
        if isinstance(model, str):
            self.provider, _, self.name = model.partition(":")
        else:
            self.provider = model.system
            self.name = model.model_name
        if client is not None and not (isinstance(model, str) and self.provider in SDKS):
            raise InputError(
                "client= goes with anthropic:NAME, openai:NAME or openai-chat:NAME. For another provider, "
                "give the client to pydantic-ai's model object, and pass that."
            )
        if client is not None or (isinstance(model, str) and self.provider not in SDKS):
            from ._connections import check_source

            check_source(self.provider, client)
        self._source = model, client
        self._home = HomeLoop(in_background=isinstance(model, str) and not is_async(client))
        self._loaded: Adapter | None = None
        self._loop: object = None
        self._loading = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        # A forked process has a new loop, and must not use its parent's connections.
        return self._loaded is not None and self._loop is background_loop()

    def load(self) -> "Adapter":
        with self._loading:
            if not (self._loaded and self.is_loaded):
                from ._adapter import Adapter

                self._loaded = Adapter(self.provider, self.name, *self._source)
                self._loop = background_loop()
            return self._loaded

    @property
    def context_window(self) -> int | None:
        window: int | None = self.load().profile.get("context_window")
        return window

    def check(self, prompt: Prompt) -> None:
        self.load().check(prompt)

    def enforces(self, schema: dict[str, Any]) -> bool:
        return bool(self.load().profile.get("supports_json_schema_output"))

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        return self._home.blocking(partial(self.load().complete, prompt, timeout), on_token)

    async def acomplete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        return await self._home.awaiting(partial(self.load().complete, prompt, timeout), on_token)
