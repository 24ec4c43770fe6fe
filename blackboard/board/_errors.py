"""Every error the framework raises.

BlackboardError
    DefinitionError       the agent is written wrongly; nothing ran
    InputError            a call was given something that it cannot use
        NotFound
    AuthorityError        someone or something lacks the authority
    AlreadyDecided        a request already has its answer
    StoreError            the database cannot be used
        AuditError        the audit chain was altered
        MigrationError    stored data does not fit this code
    StepError             a step went wrong while a run was going
    NotPerformed          raised by your effect: nothing happened outside
    ModelError            a model call failed
        ModelTruncated
        ModelRefused
        ModelInvalid
    MissingExtra          also an ImportError

AdviceWarning is the one warning. It comes from `check()`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BlackboardError(Exception):
    """The base of all the framework's errors."""


class DefinitionError(BlackboardError):
    """Mistakes in an agent. `problems` has one text for each."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = (problems,) if isinstance(problems, str) else tuple(problems)
        super().__init__("\n".join(self.problems))


class InputError(BlackboardError, ValueError):
    """An argument that cannot be used. Nothing was changed."""


class NotFound(InputError):
    """No run, request, record or grant has that id."""


class AuthorityError(BlackboardError):
    """Refused for want of a role, an authority level or a grant."""


class AlreadyDecided(BlackboardError):
    """The request is closed, and its first answer stands."""


class StoreError(BlackboardError):
    """The database is unreachable, full, corrupt or from a newer release."""


class AuditError(StoreError):
    """An audit event was edited, removed or reordered."""


class MigrationError(StoreError):
    """A stored value or run does not fit the classes and actions of this program."""


class StepError(BlackboardError):
    """A step, condition or cost function broke its contract or ran out of time."""


class NotPerformed(BlackboardError):
    """Raise this from an effect that certainly changed nothing, so that another route may be tried."""


class ModelError(BlackboardError):
    """A model call gave no usable answer."""


class ModelTruncated(ModelError):
    """The reply hit its token limit."""


class ModelRefused(ModelError):
    """The model, its provider or a listener declined."""


class ModelInvalid(ModelError):
    """The reply did not fit the requested type, even after repair."""


class AdviceWarning(UserWarning):
    """Something about an agent that `check()` allows, but that you should look at.

    With `Agent(name, strict=True)` it is an error.
    """


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around an optional import: answer a missing package with the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs the extra typed-blackboard[{name}]. In its clone: pip install '.[{name}]'"
        ) from error


class MissingExtra(BlackboardError, ImportError):
    """An optional part's packages are not installed."""
