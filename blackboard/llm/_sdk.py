"""What the SDK-backed providers share: building a client, and translating its errors."""

import importlib
import inspect
import os
import weakref
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import urlsplit

from ..board import InputError, ModelError
from ._wire import OnToken, Prompt, Reply, Unavailable

LOCAL_ONLY = "BLACKBOARD_LOCAL_MODELS_ONLY"


class SdkProvider(ABC):
    provider: str
    package: str
    client_class: str

    def __init__(self, name: str, client: Any) -> None:
        if inspect.iscoroutinefunction(getattr(client, "close", None)):
            raise InputError(
                f"Pass the sync client, {self.package}.{self.client_class}. It serves async actions too."
            )
        self.name = name
        # The SDKs retry by themselves and obey any Retry-After, which no step's timeout could bound.
        self._client = client and client.with_options(max_retries=0)

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        sdk = importlib.import_module(self.package)
        try:
            self._client = self._client or self._connect(sdk)
            return self._send(prompt, timeout, on_token)
        except sdk.APIConnectionError as error:
            raise Unavailable(
                f"{self.name} could not be reached: {error} Check the base URL and network."
            ) from error
        except sdk.APIStatusError as error:
            message = f"{self.name} answered {error.status_code}: {str(error.message)[:500]}."
            # An error in the middle of a stream comes with a 200.
            if error.status_code in (200, 408, 409, 429) or error.status_code >= 500:
                raise Unavailable(
                    f"{message} Try later, or give it a fallback.", _retry_after(error)
                ) from error
            raise ModelError(
                f"{message} Check the API key, the model's name and the prompt's size."
            ) from error
        except (sdk.APIError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(
                f"The call to {self.name} failed: {error}. Check the API key and base URL."
            ) from error

    def _connect(self, sdk: Any) -> Any:
        variable = f"{self.package.upper()}_BASE_URL"
        if (
            os.environ.get(LOCAL_ONLY) == "1"
            and urlsplit(os.environ.get(variable, "")).hostname not in _LOOPBACK
        ):
            raise ModelError(
                f"A test tried to reach {self.name}. Use blackboard.testing.ScriptedModel, point {variable} "
                f"at loopback, or set {LOCAL_ONLY}=0 if you mean it."
            )
        try:
            client = getattr(sdk, self.client_class)(max_retries=0)
        except Exception as error:
            raise ModelError(f"Cannot make a client for {self.name}: {error}") from error
        weakref.finalize(self, client.close)
        return client

    @abstractmethod
    def _send(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply: ...


_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _retry_after(error: Any) -> float | None:
    try:
        return max(float(error.response.headers.get("retry-after")), 0)
    except (TypeError, ValueError):
        return None
