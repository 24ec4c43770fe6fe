"""pydantic-ai's typed errors as ours, each with its remedy."""

import math
import re
from typing import Any

from pydantic_ai import exceptions

from ..board import ModelError, ModelRefused, ModelTruncated
from ._failures import About, Rejected, Unavailable, unreadable

# pydantic-ai reports these as plain rejections. Its own tables cover only each provider's own API.
_TOO_LONG = re.compile(
    r"(prompt|input)( \w+)? (is )?too (long|large)|context[ _](length|size|window|limit)"
    r"|maximum prompt length|request too large"
    r"|too many (input )?tokens|input (token count|length).{0,40}exceeds|tokens \+ `?max_new_tokens",
    re.I,
)
_NO_CREDIT = re.compile(
    r"credit balance|available credits|(usage|spend|spending|key|monthly|billing hard) limit|insufficient_quota"
    r"|budget has been exceeded",
    re.I,
)
_POLICY = re.compile(r"content[ _]filter|policy_violation|_policy\b|invalid_prompt", re.I)
_SCHEMA = re.compile(r"schema|grammar|response_format|(text|output_config)\.format|structured output", re.I)
_LIMIT = re.compile(r"max_(completion_|output_|new_)?tokens|in the completion")
_SETTING = re.compile(r"parameter|argument|temperature|top_p|reasoning|thinking|tool_choice|\btools\b", re.I)
_ATTACHMENT = re.compile(r"image|vision|\bpdf\b|document|file_data|multimodal", re.I)


def translated(name: str, error: Exception) -> ModelError:
    status = getattr(error, "status_code", None)
    said = _said(error)
    what = f"{name} answered {status}: {said}" if status else f"{name} failed: {said}"
    pause = getattr(error, "retry_after", None)
    match error:
        case exceptions.ContentFilterError():
            return ModelRefused(f"{name} refused: {said}. Reword the request.")
        case exceptions.OutputTokenLimitExceeded():
            return ModelTruncated(f"{name}'s reply was cut off: {said}. Raise max_tokens=, or ask for less.")
        case exceptions.ModelSchemaTooComplexError():
            return Rejected(f"{name} cannot enforce the type: {said}. Simplify it.", {"schema"})
        case exceptions.UnexpectedModelBehavior():
            return unreadable(name, error)
        case exceptions.ModelQuotaExceededError():
            return _out_of_credit(what)
        case exceptions.ModelRateLimitError() | exceptions.ModelAuthenticationError() if _NO_CREDIT.search(
            said
        ):
            return _out_of_credit(what)
        case exceptions.ModelRateLimitError() if "request too large" in said.lower():
            # It is over the limit for a whole minute by itself, so waiting will not help.
            return Rejected(f"{what}. Shorten the prompt, or raise the account's limit.", {"size", "limit"})
        case exceptions.ModelRateLimitError() | exceptions.ModelUnavailableError():
            return Unavailable(f"{what}. Try later, or give it a fallback.", pause, busy=True)
        case exceptions.ModelTimeoutError():
            return Unavailable(f"{name} did not answer in time. Raise the step's timeout=, or ask for less.")
        case exceptions.ModelConnectionError():
            return Unavailable(f"{name} could not be reached: {said}. Check the base URL and the network.")
        case exceptions.ModelAuthenticationError():
            return Rejected(f"{what}. Check the API key, and that it may use this model.")
        case exceptions.ModelNotFoundError():
            return Rejected(f"{what}. Check the model's name and the base URL.")
        case exceptions.UserError():
            return ModelError(f"{name} cannot take this request: {said}.")
    if _POLICY.search(said):
        return ModelRefused(f"{name} refused: {said}. Reword the request.")
    if _NO_CREDIT.search(said):
        return _out_of_credit(what)
    too_long = isinstance(error, exceptions.ModelContextWindowExceededError) or status == 413
    about: set[About] = {"limit"} if _LIMIT.search(said) else set()
    if too_long or _TOO_LONG.search(said):
        remedy = "Shorten the prompt, or use a model with a larger context window"
        return Rejected(f"{what}. {remedy}.", about | {"size"})
    is_rejected = isinstance(error, exceptions.ModelRequestRejectedError) or status == 501
    if _ATTACHMENT.search(said) and not _SCHEMA.search(said):
        remedy = "Send a smaller or another attachment, or use a model that reads this kind"
        return Rejected(f"{what}. {remedy}.", about | {"attachment"})
    if not is_rejected:
        return Unavailable(f"{what}. Try again, or give it a fallback.", pause)
    if _SCHEMA.search(said):
        about.add("schema")
    if not (about or _SETTING.search(said)):
        about.add("unknown")
    return Rejected(f"{what}. Change the part or the setting that it names.", about)


def _out_of_credit(what: str) -> Unavailable:
    """Waiting will not help, but a fallback may be on another account."""
    return Unavailable(f"{what}. Add credit to the account, or raise its limit.", math.inf)


def _said(error: Exception) -> str:
    """The provider's own words and code, without the JSON around them."""
    body: Any = getattr(error, "body", None)
    while isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail") or body
    words = str(body or error)[:500].rstrip(". ")
    code = getattr(error, "provider_error_code", None) or getattr(error, "provider_error_type", None)
    return f"{words} ({code})" if code else words
