"""`blackboard.toml`: the database, the agents, and who may do what in which scope."""

import hashlib
import hmac
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ..board import (
    Authority,
    AuthorityError,
    InputError,
    Principal,
    checked_scope,
    explain_invalid,
    read_text,
    validate_label,
    within,
)
from ..models import Model

EVERY_SCOPE = "*"
_USUAL = Path("blackboard.toml")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, protected_namespaces=())


class Standing(_Table):
    authority: Annotated[
        Literal["read-only", "untrusted", "agent", "member", "owner"],
        BeforeValidator(lambda v: str(v).lower()),
    ]
    roles: list[str] = []

    @model_validator(mode="after")
    def _reads_only(self) -> Self:
        if self.authority == "read-only" and self.roles:
            raise ValueError("a read-only standing answers nothing, so it has no roles")
        return self


class Group(_Table):
    scopes: dict[str, Standing] = {}


class Account(Group):
    token_sha256: str | None = Field(default=None, pattern="^[0-9a-fA-F]{64}$")


_Url = Annotated[str, Field(pattern=r"^https?://[^\s/]+\S*$")]


class Oidc(_Table):
    issuer: _Url
    client_id: str
    client_secret_env: str = "BLACKBOARD_OIDC_SECRET"
    scopes: str = "openid email profile"
    name_claim: str = "email"
    groups_claim: str = "groups"


class Webhook(_Table):
    url: _Url | None = None
    url_env: str | None = None
    secret: str | None = None
    secret_env: str | None = None
    include_text: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.url) == bool(self.url_env) or bool(self.secret) == bool(self.secret_env):
            raise ValueError("give one of url and url_env, and one of secret and secret_env")
        return self


@dataclass(frozen=True)
class Person:
    """Someone, with each standing that they hold and its scope."""

    name: str
    standings: Sequence[tuple[str, Standing]]

    @property
    def scopes(self) -> list[str | None]:
        """The widest that they hold. None stands for all."""
        held = list(dict.fromkeys(scope for scope, _ in self.standings))
        if EVERY_SCOPE in held:
            return [None]
        return [scope for scope in held if not any(other != scope and within(scope, other) for other in held)]

    @property
    def acts_somewhere(self) -> bool:
        return any(standing.authority != "read-only" for _, standing in self.standings)

    def acting_in(self, scope: str | None) -> Principal:
        """This person with their authority and roles in the scope. For None, they need a standing in every scope."""
        held = [one for at, one in self.standings if at == EVERY_SCOPE or (scope and within(scope, at))]
        if not (acting := [one for one in held if one.authority != "read-only"]):
            where = f"the scope {scope!r}" if scope else 'every scope ("*")'
            raise AuthorityError(
                f"{self.name} has {'only read-only' if held else 'no'} standing in {where}. Add it to blackboard.toml, "
                "or act as someone else."
            )
        authority = max(Authority[standing.authority.upper()] for standing in acting)
        return Principal(self.name, authority, {role for standing in acting for role in standing.roles})


def from_environment(name: str, what: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(f"The environment variable {name} is not set. Put {what} in it.")
    return value


class Config(_Table):
    database: str = "blackboard.db"
    model: str | list[str] | dict[str, str | list[str]] | None = None
    model_settings: dict[str, Any] = {}
    embedder: str | None = None
    reranker: str | None = None
    agents: list[str] = []
    temporal: str | None = None
    traces: bool = False
    principals: dict[str, Account] = {}
    console_url: _Url | None = None
    session_hours: float = Field(default=12, gt=0, le=24 * 366)
    oidc: Oidc | None = None
    groups: dict[str, Group] = {}
    webhook: Webhook | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        tokens = [
            account.token_sha256.lower() for account in self.principals.values() if account.token_sha256
        ]
        if len(set(tokens)) < len(tokens):
            raise ValueError("two principals have the same token")
        if (self.oidc or self.webhook) and not self.console_url:
            raise ValueError(
                "oidc and webhook need console_url, the address at which people reach the console"
            )
        if bool(self.oidc) != bool(self.groups):
            raise ValueError("oidc and groups go together: each group says what its members may do")
        for name, account in (*self.principals.items(), *self.groups.items()):
            for scope, standing in account.scopes.items():
                Principal(name, roles=standing.roles)
                checked_scope(scope)
        return self

    def models(self, instead: str | None = None) -> Any:
        """What `Runtime(llm=)` takes: the configured models or the one named `instead`, with the settings."""

        def built(given: Any) -> Any:
            if isinstance(given, dict):
                return {role: built(chain) for role, chain in given.items()}
            settings: Any = self.model_settings
            if isinstance(given, list):
                return [built(one) for one in given]
            return Model(given, settings=settings)

        named = instead or self.model
        return None if named is None else built(named)

    def principal(self, name: str, scope: str | None) -> Principal:
        """The person's standing in a scope. With None, it must hold in every scope."""
        return self.person(name).acting_in(scope)

    def scopes(self, name: str) -> list[str | None]:
        """The widest scopes that the person holds. None stands for all."""
        return self.person(name).scopes

    def person(self, name: str, groups: Sequence[str] | None = None) -> Person:
        """Someone from an identity provider has the standing of their `groups` alone, whatever their name."""
        held = [self.principals.get(name)] if groups is None else [self.groups.get(group) for group in groups]
        return Person(
            validate_label(name, "A name"), [item for one in held if one for item in one.scopes.items()]
        )

    def bearer(self, token: str) -> str | None:
        given = hash_token(token)
        known = ((name, account.token_sha256) for name, account in self.principals.items())
        return next((name for name, own in known if own and hmac.compare_digest(own.lower(), given)), None)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Without a path, `blackboard.toml` in the working folder if there is one. Paths in it are relative to it."""
    if path is None:
        return load_config(_USUAL) if _USUAL.exists() else Config()
    path = Path(path)
    try:
        data: dict[str, Any] = tomllib.loads(read_text(path))
        config = Config.model_validate(data)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Fix that line.") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain_invalid(error)}. See docs/deployment.md for its keys.") from error
    if "://" not in config.database:
        config.database = str(path.parent / Path(config.database).expanduser())
    config.agents = [
        str(path.parent / one) if (path.parent / one.partition(":")[0]).exists() else one
        for one in config.agents
    ]
    return config
