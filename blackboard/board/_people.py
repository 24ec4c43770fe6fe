"""Who speaks, with how much authority, and where it holds."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from ._errors import AuthorityError, InputError
from ._validation import validate_label


class Authority(enum.IntEnum):
    """How far a speaker's words may be trusted. The levels compare as numbers, weakest first.

    Attributes:
        UNTRUSTED: Anyone from outside, such as a customer, an e-mail or a web page.
        AGENT: A model or an action. What they write has no more than this until a person confirms it.
        MEMBER: Someone on the team. They may answer requests for their roles.
        OWNER: Someone who sets policy. By default, only their words can lead to an effect.
    """

    UNTRUSTED = 0
    AGENT = 1
    MEMBER = 2
    OWNER = 3


@dataclass(frozen=True, init=False)
class Principal:
    """A person or a program. Make one from your own sign-in, since the framework believes what it is told.

    Args:
        name: Who they are. `why` shows it, and `erase` finds their words by it.
        authority: How far their words may be trusted.
        roles: Labels, such as "billing", that say which requests they may answer.

    Raises:
        InputError: The name, the authority or a role cannot be used.
    """

    name: str
    authority: Authority
    roles: frozenset[str]

    def __init__(
        self, name: str, authority: Authority = Authority.UNTRUSTED, roles: Iterable[str] = ()
    ) -> None:
        if not isinstance(authority, Authority):
            raise InputError(f"{authority!r} is not an authority. Pass one such as Authority.MEMBER.")
        if isinstance(roles, str):
            raise InputError(f"roles is a set of names. Write roles={{{roles!r}}}.")
        named = frozenset(validate_label(role, "A role") for role in roles)
        vars(self).update(name=validate_label(name, "A principal's name"), authority=authority, roles=named)


def principal(
    by: object, *, at_least: Authority = Authority.UNTRUSTED, to: str = "", named: str = "by="
) -> Principal:
    """`by`, once it is known to be a principal with enough authority."""
    if not isinstance(by, Principal):
        raise InputError(f"{named} takes a Principal, not {by!r}. Write Principal(name, Authority.MEMBER).")
    if by.authority < at_least:
        raise AuthorityError(
            f"{by.name} has {by.authority.name} authority, and it takes {at_least.name} to {to}. "
            "Ask someone who has it."
        )
    return by


DEFAULT_SCOPE = "default"


def checked_scope(scope: object) -> str:
    path = validate_label(scope, "A scope")
    if any(part in ("", ".", "..") or part != part.strip() for part in path.split("/")):
        raise InputError(
            f"The scope {path!r} has an empty, padded or dot segment. Write it like 'acme/shop'."
        )
    return path


def visible_from(scope: str) -> list[str]:
    """The scope and every wider one, widest first."""
    parts = scope.split("/")
    return ["/".join(parts[: n + 1]) for n in range(len(parts))]


def within(scope: str, wider: str) -> bool:
    return scope == wider or scope.startswith(wider + "/")


def optional_scope(scope: str | None) -> str | None:
    """Only None stands for every scope. An empty string, such as an unset variable gives, is refused."""
    return None if scope is None else checked_scope(scope)
