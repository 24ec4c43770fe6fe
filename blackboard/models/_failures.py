"""The ways in which a request fails: it may be tried again, or be sent in another way."""

import random
from collections.abc import Collection
from typing import Literal

from ..board import ModelError, backoff

About = Literal["schema", "limit", "size", "attachment", "unknown"]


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

    def __init__(self, message: str, about: Collection[About] = ()) -> None:
        super().__init__(message)
        self.about = about


def ended_early(name: str) -> Unavailable:
    return Unavailable(f"{name}'s stream ended before its reply did. Try again, or give it a fallback.")


def unreadable(name: str, error: Exception) -> Unavailable:
    """A gateway in trouble may send a page of HTML, or half of the JSON, with the status 200."""
    return Unavailable(
        f"{name}'s reply could not be read ({error!r}). Check that the base URL serves this API."
    )
