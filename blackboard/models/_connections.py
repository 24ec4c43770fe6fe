"""Make pydantic-ai's model object from a name, and perhaps from the user's own SDK client."""

import importlib
import os
import warnings
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ..board import InputError, ModelError
from ._bridges import background_loop, is_async, submit

LOCAL_ONLY = "BLACKBOARD_LOCAL_MODELS_ONLY"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CLIENTS = {"anthropic": "Anthropic", "openai": "OpenAI"}


def check_source(provider: str, client: Any) -> None:
    if client is not None:
        _check_client(provider.removesuffix("-chat"), client)
        return
    from pydantic_ai.providers import infer_provider_class

    try:
        infer_provider_class(provider)
    except ValueError:
        raise InputError(
            f"There is no model provider {provider!r}. Write anthropic:NAME, openai:NAME or openai-chat:NAME, "
            "or use another prefix that pydantic-ai knows, such as google or bedrock."
        ) from None
    except ImportError as error:
        raise InputError(f"The provider {provider} needs a package that is missing. {error}") from error


def _check_client(package: str, client: Any) -> None:
    name = _CLIENTS[package]
    if not any(cls.__module__.partition(".")[0] == package for cls in type(client).__mro__):
        raise InputError(f"client= takes {package}.{name} or its async twin, not a {type(client).__name__}.")
    if not (is_async(client) or type(client).__name__ == "AzureOpenAI" or _is_plain(package, client)):
        kind = type(client).__name__
        raise InputError(f"A sync {kind} cannot be used. Pass Async{kind}, which serves sync steps too.")


def _is_plain(package: str, client: Any) -> bool:
    """A cloud's own client sends other requests, which pydantic-ai makes only for its async twin."""
    own = next(cls for cls in type(client).__mro__ if cls.__module__.partition(".")[0] == package)
    return own is getattr(importlib.import_module(package), _CLIENTS[package])


def connect(provider: str, name: str, client: Any) -> Any:
    from pydantic_ai.providers import infer_provider

    if client is not None:
        from ._sync_clients import async_twin

        given = client if is_async(client) else async_twin(client)
        return _model(provider, name, partial(_provider_for, given))
    try:
        model = _model(provider, name, infer_provider)
    except Exception as error:
        _refuse_in_tests(name, None)
        raise ModelError(f"Cannot make a client for {name}: {error}") from error
    weakref.finalize(model, submit, background_loop(), partial(_close, model.provider)).atexit = False
    _refuse_in_tests(name, model.base_url)
    return model


def _model(provider: str, name: str, make_provider: Callable[[str], Any]) -> Any:
    from pydantic_ai.models import infer_model

    if provider not in ("openai", "openai-chat"):
        return infer_model(f"{provider}:{name}", make_provider)
    from ._compatible_servers import CompatibleChat, CompatibleResponses

    cls = CompatibleResponses if provider == "openai" else CompatibleChat
    return cls(name, provider=make_provider(provider))


def _provider_for(client: Any, provider: str) -> Any:
    from pydantic_ai.providers import infer_provider_class

    cls: Any = infer_provider_class(provider)
    return cls(**{f"{provider.removesuffix('-chat')}_client": client})


def _refuse_in_tests(name: str, url: str | None) -> None:
    if os.environ.get(LOCAL_ONLY) == "1" and urlsplit(url or "").hostname not in _LOOPBACK:
        raise ModelError(
            f"A test tried to reach {name}. Use blackboard.testing.ScriptedModel, point the provider's base URL "
            f"at loopback, or set {LOCAL_ONLY}=0 if you mean it."
        )


async def _close(provider: Any) -> None:
    if provider is not None:
        async with provider:
            pass


def expect_changed_prefixes() -> None:
    """A loop withdraws tools and cuts its transcript on purpose, so pydantic-ai's recovery needs no warning."""
    from pydantic_ai.models.anthropic import AnthropicStaleThinkingBlockWarning

    warnings.simplefilter("ignore", AnthropicStaleThinkingBlockWarning)
