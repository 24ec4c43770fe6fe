"""One operator: which scopes they read, and where they may act. Pages, the API and commands all go through here."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import Authority, AuthorityError, NotFound, Principal, Record, principal, within
from ..store import Database
from ._config import Config, Person

_log = logging.getLogger("blackboard.console")
_SHORT_RUN_SECONDS = 3


@dataclass(frozen=True)
class Desk:
    rt: Runtime
    config: Config
    agents: Mapping[str, Agent]
    """Those whose runs are carried on in this process once they are answered."""
    person: Person
    reads_everything: bool = False
    """True on the command line, since whoever can open the database can read all of it anyway."""

    @property
    def name(self) -> str:
        return self.person.name

    @property
    def db(self) -> Database:
        return host_of(self.rt).db

    @property
    def scopes(self) -> list[str | None]:
        return [None] if self.reads_everything else self.person.scopes

    def holds(self, scope: str) -> bool:
        return any(own is None or within(scope, own) for own in self.scopes)

    def reads(self, scope: str) -> bool:
        """A person reads what their runs can: their scopes, and what those inherit from wider ones."""
        return self.holds(scope) or any(own and within(own, scope) for own in self.scopes)

    def acting(self, scope: str, at_least: Authority = Authority.UNTRUSTED, to: str = "") -> Principal:
        return principal(self.person.acting_in(scope), at_least=at_least, to=to)

    def may(self, scope: str, at_least: Authority = Authority.MEMBER, role: str | None = None) -> bool:
        """For deciding which buttons to show. What they do is checked again when they are pressed."""
        try:
            return role in (None, *self.acting(scope, at_least).roles)
        except AuthorityError:
            return False

    def shown(self, record: Record) -> Record:
        """A fork can bring a memory from another tenant. Neither that nor its people are named."""
        if record.inherited_from is None or self.reads(record.inherited_from):
            return record
        return replace(
            record, inherited_from=None, provenance=replace(record.provenance, speakers=("(inherited)",))
        )

    def carry_on(
        self, agent_name: str, run_id: str, *, even_with_workers: bool = False, wait: bool = True
    ) -> None:
        """Resume the run here, unless Temporal's workers will. A short run ends before the reply."""

        def resume(agent: Agent) -> None:
            try:
                self.rt.resume(agent, run_id)
            except Exception:
                _log.exception("%s could not be resumed", run_id)

        if (agent := self.agents.get(agent_name)) and (even_with_workers or not self.config.temporal):
            thread = threading.Thread(target=resume, args=(agent,), daemon=True)
            thread.start()
            thread.join(_SHORT_RUN_SECONDS if wait else 0)


def require(allowed: bool) -> None:
    """Inside `hidden`."""
    if not allowed:
        raise NotFound


@contextmanager
def hidden(id: str) -> Iterator[None]:
    """What belongs to someone else gets the same answer as what does not exist."""
    try:
        yield
    except NotFound:
        raise NotFound(f"There is no {id!r} in your scopes.") from None
