"""`blackboard.toml`: the database, the agents, and who may do what in which scope."""

import hashlib
import hmac
import tomllib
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
    validate_label,
    within,
)
from ..llm import Model
from ..memory import read_text

EVERY_SCOPE = "*"
_USUAL = Path("blackboard.toml")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, protected_namespaces=())


class Standing(_Table):
    authority: Annotated[
        Literal["untrusted", "agent", "member", "owner"], BeforeValidator(lambda v: str(v).lower())
    ]
    roles: list[str] = []


class Account(_Table):
    token_sha256: str | None = Field(default=None, pattern="^[0-9a-fA-F]{64}$")
    scopes: dict[str, Standing] = {}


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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        tokens = [
            account.token_sha256.lower() for account in self.principals.values() if account.token_sha256
        ]
        if len(set(tokens)) < len(tokens):
            raise ValueError("two principals have the same token")
        for name, account in self.principals.items():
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
            return (
                [built(one) for one in given] if isinstance(given, list) else Model(given, settings=settings)
            )

        named = instead or self.model
        return None if named is None else built(named)

    def principal(self, name: str, scope: str | None) -> Principal:
        """The person's standing in a scope. With None, it must hold in every scope."""
        account = self.principals.get(validate_label(name, "A name"), Account())
        held = [s for at, s in account.scopes.items() if at == EVERY_SCOPE or (scope and within(scope, at))]
        if not held:
            where = f"the scope {scope!r}" if scope else 'every scope ("*")'
            raise AuthorityError(
                f"{name} has no standing in {where}. Add it to blackboard.toml, or act as someone else."
            )
        authority = max(Authority[standing.authority.upper()] for standing in held)
        return Principal(name, authority, {role for standing in held for role in standing.roles})

    def scopes(self, name: str) -> list[str | None]:
        """The widest scopes that the person holds. None stands for all."""
        held = self.principals[name].scopes
        if EVERY_SCOPE in held:
            return [None]
        return [scope for scope in held if not any(other != scope and within(scope, other) for other in held)]

    def bearer(self, token: str) -> str | None:
        given = hash_token(token)
        known = ((name, account.token_sha256) for name, account in self.principals.items())
        return next((name for name, own in known if own and hmac.compare_digest(own.lower(), given)), None)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def load_config(path: Path | None) -> Config:
    """Without a path, `blackboard.toml` in the working folder if there is one. Paths in it are relative to it."""
    if path is None:
        return load_config(_USUAL) if _USUAL.exists() else Config()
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
