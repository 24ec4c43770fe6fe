"""What a provider's error means: whether to try again, to ask in another way, or to give up, and with what remedy."""

import math
import random
import re
from collections.abc import Mapping
from typing import Literal

from ..board import ModelError, ModelRefused, backoff

Cause = Literal[
    "busy", "server", "policy", "key", "permission", "billing", "name", "region", "image", "size", "request"
]

CODES: dict[str, Cause] = {
    # Anthropic's error types.
    "invalid_request_error": "request",
    "authentication_error": "key",
    "billing_error": "billing",
    "permission_error": "permission",
    "not_found_error": "name",
    "rate_limit_error": "busy",
    "overloaded_error": "busy",
    "timeout_error": "server",
    "api_error": "server",
    "conflict_error": "server",
    "request_too_large": "size",
    "memory_precondition_failed_error": "request",
    "memory_path_conflict_error": "request",
    # OpenAI's codes.
    "server_error": "server",
    "vector_store_timeout": "server",
    "rate_limit_exceeded": "busy",
    "insufficient_quota": "billing",
    "invalid_api_key": "key",
    "model_not_found": "name",
    "context_length_exceeded": "size",
    "data_residency_mismatch": "region",
    "invalid_prompt": "policy",
    "bio_policy": "policy",
    "misalignment_policy_violation": "policy",
    "image_content_policy_violation": "policy",
    "content_filter": "policy",
    "invalid_image": "image",
    "invalid_image_format": "image",
    "invalid_base64_image": "image",
    "invalid_image_url": "image",
    "invalid_image_mode": "image",
    "image_too_large": "image",
    "image_too_small": "image",
    "image_parse_error": "image",
    "image_file_too_large": "image",
    "image_file_not_found": "image",
    "unsupported_image_media_type": "image",
    "empty_image_file": "image",
    "failed_to_download_image": "image",
}
_STATUSES: dict[int, Cause] = {
    401: "key",
    402: "billing",
    403: "permission",
    404: "name",
    408: "server",
    409: "server",
    413: "size",
    429: "busy",
    501: "request",
    503: "busy",
    529: "busy",
}
_WORDINGS: dict[Cause, re.Pattern[str]] = {
    "size": re.compile(
        r"prompt is too long|context[ _](length|size|window|limit)|too many (input )?tokens", re.I
    ),
    "policy": re.compile(r"content filtering policy", re.I),
    "billing": re.compile(r"credit balance", re.I),
    "image": re.compile(
        r"image input is not supported|(not|n't) support (image|vision)|process image|image exceeds", re.I
    ),
}
_REMEDIES: dict[Cause, str] = {
    "busy": "Try later, or give it a fallback",
    "server": "Try again, or give it a fallback",
    "policy": "Reword the request",
    "key": "Check the API key",
    "permission": "Check that this key may use this model",
    "billing": "Add credit to the account, or raise its limit",
    "name": "Check the model's name and the base URL",
    "region": "Use the base URL of the project's own region",
    "image": "Send a smaller or another image, or use a model that reads images",
    "size": "Shorten the prompt, or use a model with a larger context window",
    "request": "Change the part or the setting that it names",
}
_SCHEMA = re.compile(r"schema|grammar|response_format|(text|output_config)\.format|structured output", re.I)
_LIMIT = re.compile(r"max_(completion_|output_)?tokens|in the completion")


class Unavailable(ModelError):
    """A failure that may pass: a rate limit, an overloaded server or a lost connection."""

    def __init__(self, message: str, retry_after: float | None = None, *, busy: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.busy = busy

    def pause(self, failures: int) -> float:
        """The seconds to wait. They are partly random, so that callers who failed together do not return together."""
        if self.retry_after is not None:
            return self.retry_after
        return backoff(failures, 1 if self.busy else 0.25, 20) * random.uniform(0.75, 1.5)


class Rejected(ModelError):
    """The provider will not take the request as it is. `about` says what it could be sent without, or shorter."""

    def __init__(self, message: str, about: frozenset[Literal["schema", "limit", "size"]]) -> None:
        super().__init__(message)
        self.about = about


def failure(
    name: str, said: str, code: object = None, status: int | None = None, retry_after: float | None = None
) -> ModelError:
    """`status` is None for an error inside a reply or a stream that had begun well."""
    cause = _cause(said, str(code or ""), code if status is None and isinstance(code, int) else status)
    what = f"answered {status}" if status else "failed"
    detail = (
        f"{said[:500].rstrip('. ') or 'no reason given'}{f' ({code})' if code and code != status else ''}"
    )
    message = f"{name} {'refused' if cause == 'policy' else what}: {detail}. {_REMEDIES[cause]}."
    if cause == "policy":
        return ModelRefused(message)
    if cause in ("busy", "server"):
        return Unavailable(message, retry_after, busy=cause == "busy")
    if cause == "billing":
        # Waiting will not help, but a fallback may be on another account.
        return Unavailable(message, math.inf)
    about: set[Literal["schema", "limit", "size"]] = {"size"} if cause == "size" else set()
    if cause in ("request", "size") and _LIMIT.search(said):
        about.add("limit")
    if cause == "request" and _SCHEMA.search(f"{said} {code}"):
        about.add("schema")
    return Rejected(message, frozenset(about))


def _cause(said: str, code: str, status: int | None) -> Cause:
    known = "policy" if "policy" in code else CODES.get(code)
    if known not in (None, "request", "server"):
        return known or "request"
    if status != 429:
        for cause, wording in _WORDINGS.items():
            if wording.search(said):
                return cause
    if status is None:
        return known or "server"
    return _STATUSES.get(status, "server" if status >= 500 else "request")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            return max(0, float(headers[header]) * unit)
        except (KeyError, ValueError):
            continue
    return None


def ended_early(name: str) -> Unavailable:
    return Unavailable(f"{name}'s stream ended before its reply did. Try again, or give it a fallback.")


def unreadable(name: str, error: Exception) -> Unavailable:
    """A gateway in trouble may send a page of HTML, or half of the JSON, with the status 200."""
    return Unavailable(
        f"{name}'s reply could not be read ({error!r}). Check that the base URL serves this API."
    )


def unknown(name: str, what: str, value: object) -> ModelError:
    """Something that no installed SDK had named when this was written. It is never taken for success."""
    return ModelError(
        f"{name} gave the {what} {value!r}, which this release does not know, so its reply was not used. "
        "Upgrade typed-blackboard."
    )
