"""Send a `Prompt` through pydantic-ai's direct model API. Every request to a real model goes this way."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai import direct, exceptions, messages
from pydantic_ai.models import Model, infer_model_profile
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

from ..board import BlackboardError, Image
from ._bridges import on_a_thread
from ._connections import connect, expect_changed_prefixes
from ._failures import Rejected, Unavailable, ended_early, unreadable
from ._library_errors import translated
from ._library_messages import history_of, is_commentary, parameters_of, reply_of
from ._settings import cannot_take
from ._wire import OnToken, Prompt, Reply

# The models whose finished streams always say why they ended. pydantic-ai takes a stream that does not for whole.
_SAY_WHY_IT_ENDED = ("openai", "anthropic", "groq", "google", "bedrock", "mistral")
_LEAST_BUDGET = 1024
_OPENAI_HOSTS = (".openai.com", ".azure.com", ".azure.us", ".azure.cn")


class Adapter:
    def __init__(self, provider: str, name: str, model: Model | str, client: Any) -> None:
        self._provider = provider
        self._name = name
        self._client = client
        self._extra_is_json = isinstance(model, str) and provider in ("anthropic", "openai", "openai-chat")
        self._may_be_a_copy = isinstance(model, str) and provider == "openai-chat"
        # A name's profile needs no key, so a fallback is not connected until it is needed.
        self._model = None if isinstance(model, str) else model
        self.profile: Any = infer_model_profile(model) if isinstance(model, str) else model.profile

    def check(self, prompt: Prompt) -> None:
        """Raise for what pydantic-ai would leave out of the request without a word."""
        for part in (part for turn in prompt.turns for part in turn.parts if not isinstance(part, str)):
            kind = "image" if isinstance(part, Image) else "document"
            is_text = not isinstance(part, Image) and part.text is not None
            if not (is_text or self.profile.get(f"supports_{kind}_input", True)):
                raise cannot_take(self._name, repr(part), f"Use a model that reads {kind}s", "attachment")
        reasons = prompt.settings.get("reasoning") not in (None, "none")
        if reasons and not self.profile.get("supports_thinking") and not self._is_unlisted:
            raise cannot_take(self._name, "a reasoning setting", "Drop it, or use a model that thinks")
        temperature = prompt.settings.get("temperature")
        if temperature is not None and self.profile.get("anthropic_disallows_sampling_settings"):
            raise cannot_take(self._name, "a temperature", 'Drop it, and steer the model with "reasoning"')
        if temperature and temperature > 1 and self._provider == "anthropic":
            raise cannot_take(self._name, "a temperature over 1", "Lower it")
        if temperature not in (None, 1) and self._thinks_without_a_temperature(prompt):
            raise cannot_take(self._name, "a temperature while it reasons", "Drop the temperature")
        if (budget := self._thinking_budget(prompt)) is not None and budget < _LEAST_BUDGET:
            raise cannot_take(
                self._name, "so small a max_tokens beside reasoning", "Raise it to 2,048 or more"
            )

    def _thinks_without_a_temperature(self, prompt: Prompt) -> bool:
        profile = self.profile
        level = prompt.settings.get("reasoning")
        if not profile.get("openai_supports_reasoning"):
            return level not in (None, "none") and bool(
                profile.get("anthropic_restricts_sampling_with_thinking")
            )
        thinks = level != "none" if level else profile.get("openai_reasoning_enabled_by_default")
        return bool(thinks or not profile.get("openai_supports_reasoning_effort_none"))

    def _thinking_budget(self, prompt: Prompt) -> int | None:
        """For an older Claude, whose budget must be under the limit on its reply. pydantic-ai does not see to that."""
        level = prompt.settings.get("reasoning")
        takes_one = self._provider == "anthropic" and not self.profile.get(
            "anthropic_supports_adaptive_thinking"
        )
        if not (takes_one and prompt.max_tokens) or level is None or level == "none":
            return None
        return min(ANTHROPIC_THINKING_BUDGET_MAP[level], prompt.max_tokens - _LEAST_BUDGET)

    @property
    def _is_unlisted(self) -> bool:
        """pydantic-ai knows nothing of the model, as of most that are served locally."""
        if self._provider == "ollama":
            return True
        is_openai = self._extra_is_json and self._provider != "anthropic"
        return is_openai and not (self.profile.get("context_window") or self.profile.get("supports_thinking"))

    async def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        if self._model is None:
            made = await on_a_thread(lambda: connect(self._provider, self._name, self._client))
            self._model = self._model or made
        if self.profile.get("anthropic_binds_thinking_blocks"):
            expect_changed_prefixes()
        if isinstance(own := getattr(self._client, "timeout", None), int | float):
            timeout = min(timeout, own)
        old_name = self._names_its_limit_the_old_way(self._model)
        try:
            return await self._complete(self._model, prompt, timeout, on_token)
        except Rejected as error:
            # Behind a gateway, only its refusal shows that the model is one of OpenAI's.
            if not (old_name and "max_completion_tokens" in str(error) and "support" in str(error)):
                raise
        self._may_be_a_copy = False
        return await self._complete(self._model, prompt, timeout, on_token)

    def _names_its_limit_the_old_way(self, model: Model) -> bool:
        """Many servers that copy OpenAI's API ignore `max_completion_tokens`, and would write without a limit."""
        return self._may_be_a_copy and not (urlsplit(model.base_url or "").hostname or "").endswith(
            _OPENAI_HOSTS
        )

    async def _complete(self, model: Model, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        options: dict[str, Any] = {
            "model_settings": self._settings(model, prompt, timeout),
            "model_request_parameters": parameters_of(prompt),
        }
        history = history_of(prompt)
        try:
            async with asyncio.timeout(timeout):
                if on_token and type(model).request_stream is not Model.request_stream:
                    # Some gateways cannot stream, and answer in a form in which no event is found.
                    with suppress(exceptions.ModelEmptyResponseError):
                        response = await self._streamed(model, history, options, on_token)
                        return reply_of(response, self._name, prompt)
                reply = reply_of(await direct.model_request(model, history, **options), self._name, prompt)
        except TimeoutError as error:
            raise Unavailable(f"{self._name} did not answer in time. Raise the step's timeout=.") from error
        except (exceptions.AgentRunError, exceptions.UserError, exceptions.FallbackExceptionGroup) as error:
            raise translated(self._name, error) from error
        except BlackboardError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise unreadable(self._name, error) from error
        if on_token:
            on_token(reply.turn.text)
        return reply

    async def _streamed(
        self,
        model: Model,
        history: list[messages.ModelMessage],
        options: dict[str, Any],
        on_token: Callable[[str], None],
    ) -> messages.ModelResponse:
        shown = set[int]()
        async with direct.model_request_stream(model, history, **options) as stream:
            async for event in stream:
                match event:
                    case messages.PartStartEvent(part=messages.TextPart() as part) if not is_commentary(part):
                        shown.add(event.index)
                        on_token(part.content)
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta() as delta):
                        if event.index in shown:
                            on_token(delta.content_delta)
            response = stream.get()
        if _was_cut(model, response):
            raise ended_early(self._name)
        return response

    def _settings(self, model: Model, prompt: Prompt, timeout: float) -> dict[str, Any]:
        given = prompt.settings
        # The SDKs' own retries obey any Retry-After, which no step's timeout could bound.
        wanted = {"max_retries": 0, "timeout": timeout}
        settings: dict[str, Any] = {
            name: value for name, value in wanted.items() if name not in model.unsupported_settings
        }
        body = dict[str, Any]()
        if prompt.max_tokens:
            place = body if self._names_its_limit_the_old_way(model) else settings
            place["max_tokens"] = prompt.max_tokens
        if "temperature" in given:
            settings["temperature"] = given["temperature"]
        samples = {"temperature", "top_p", "top_k"} & {*given, *(given.get("extra") or ())}
        if samples and self._extra_is_json and self._provider == "anthropic":
            # The API's later version takes none of these for any model.
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
        # pydantic-ai picks the nearest level that a model has. For one that it does not know, it sends none.
        if (level := given.get("reasoning")) and self._is_unlisted:
            settings["openai_reasoning_effort"] = level
        elif budget := self._thinking_budget(prompt):
            settings["anthropic_thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif level:
            settings["thinking"] = level != "none" and level
        # Writing to a cache costs extra, so unless asked it is used only for what is likely to be sent again.
        if "cache" in given:
            settings["cache"] = given["cache"]
        elif prompt.tools or len(prompt.turns) > 1:
            settings["cache"] = True
        elif prompt.system:
            settings["cache"] = {"messages": False}
        if _is_one_of(model, ("openai",)) and (
            self._provider == "openai" or "Responses" in type(model).__name__
        ):
            # A stored request would be out of erasure's reach.
            settings["openai_store"] = False
        (body if self._extra_is_json else settings).update(given.get("extra") or {})
        if body:
            settings["extra_body"] = body
        return settings


def _was_cut(model: Model, response: messages.ModelResponse) -> bool:
    said_why = "finish_reason" in (response.provider_details or {})
    if response.finish_reason == "stop" and _is_one_of(model, ("openai",)):
        # pydantic-ai makes this reason up where the server gave none.
        return not said_why
    unfinished = response.finish_reason is None and response.state != "suspended" and not said_why
    return unfinished and _is_one_of(model, _SAY_WHY_IT_ENDED)


def _is_one_of(model: Model, kinds: tuple[str, ...]) -> bool:
    homes = (cls.__module__.removeprefix("pydantic_ai.models.") for cls in type(model).__mro__)
    return any(home.startswith(kinds) for home in homes)
