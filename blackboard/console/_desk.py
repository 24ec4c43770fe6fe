"""What one signed-in person may see and do. Pages and the API both go through here."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ..actions import Agent
from ..board import NotFound, Principal, Record, checked_scope, within
from ..governance import Request, scope_of
from ..hosting import Config
from ..memory import by_id
from ..runtime import Run, RunInfo, Runtime, Why, host_of
from ..store import Edge, Reach, ancestors, descendants, with_prefix

_log = logging.getLogger("blackboard.console")


@dataclass(frozen=True)
class Desk:
    rt: Runtime
    config: Config
    agents: Mapping[str, Agent]
    name: str

    @property
    def scopes(self) -> list[str | None]:
        return self.config.scopes(self.name)

    def holds(self, scope: str) -> bool:
        return any(own is None or within(scope, own) for own in self.scopes)

    def reads(self, scope: str) -> bool:
        """A person reads what their runs can: their scopes, and what those inherit from wider ones."""
        return self.holds(scope) or any(own and within(own, scope) for own in self.scopes)

    def pending(self) -> list[Request]:
        found = [request for scope in self.scopes for request in self.rt.pending(scope=scope)]
        return [self._trimmed(request) for request in sorted(found, key=lambda request: request.created)]

    def waiting_memories(self) -> list[Record]:
        return [one for scope in self.scopes for one in self.rt.memory.pending(scope=scope)]

    def confirm(self, id: str) -> Record:
        with _hidden(id):
            self._require(self.reads(scope := scope_of(host_of(self.rt).db, id)))
        return self.rt.memory.confirm(id, by=self._acting(scope))

    def decide(self, id: str, approve: bool, reason: str, value: Any = None, once: bool = False) -> Request:
        asked = self._request(id)
        # A standing yes reaches as far as its memory does, so it takes the role there.
        by = self._acting(asked.holds_in if approve and value is None and not once else asked.scope)
        return self._resumed(
            self.rt.decide(id, by=by, approve=approve, reason=reason, value=value, once=once)
        )

    def resolve(self, id: str, happened: bool, result: Any, retry: bool, reason: str) -> Request:
        by = self._acting(self._request(id).scope)
        return self._resumed(
            self.rt.resolve(id, by=by, happened=happened, result=result, retry=retry, reason=reason)
        )

    def send(self, run_id: str, value: Any, request: str | None = None) -> Request:
        by = self._acting(self.run(run_id).scope)
        return self._resumed(self.rt.send(run_id, value, by=by, request=request))

    def answer(self, id: str, value: Any) -> Request:
        return self.send(self._request(id).run_id, value, id)

    def runs(self) -> list[RunInfo]:
        found = [run for scope in self.scopes for run in self.rt.runs(scope=scope)]
        return sorted(found, key=lambda run: run.started, reverse=True)[:100]

    def run(self, id: str) -> Run:
        with _hidden(id):
            run = self.rt.get_run(id)
            self._require(self.holds(run.scope))
        return run

    def why(self, id: str) -> Why:
        """Without the words of other scopes, which a fork can put behind a memory."""

        def memory(basis: Any) -> Any:
            return replace(basis, evidence=tuple(said for said in basis.evidence if self.reads(said.scope)))

        whole = self.rt.why(self.run(id).id)
        steps = [
            replace(
                step,
                grants=tuple(
                    replace(grant, memories=tuple(map(memory, grant.memories))) for grant in step.grants
                ),
                advice=tuple(map(memory, step.advice)),
                disputes=tuple(map(memory, step.disputes)),
                judged=tuple((memory(basis), reason) for basis, reason in step.judged),
            )
            for step in whole.steps
        ]
        return replace(whole, steps=tuple(steps))

    def search(self, scope: str, query: str) -> list[Record]:
        with _hidden(checked_scope(scope)):
            self._require(self.holds(scope))
        memory = self.rt.memory
        return (
            memory.search(query, scope=scope, limit=50)
            if query.strip()
            else memory.browse(scope=scope, limit=50)
        )

    def lineage(self, id: str) -> tuple[Record, list[Record], list[Record], list[str]]:
        """A record, what it rests on, and the records and grants that rest on it."""
        with _hidden(id):
            self._require(self.reads(scope_of(host_of(self.rt).db, id)))
            record = self.rt.memory.record(id)
        with host_of(self.rt).db.read() as tx:
            above, below = (
                ancestors(tx, [id])[1:200],
                descendants(tx, [id], [Edge.DERIVED, Edge.INFORMED])[1:200],
            )
            related = [[one for one in by_id(tx, ids) if self.reads(one.scope)] for ids in (above, below)]
        return (
            record,
            related[0],
            related[1],
            [g for g in with_prefix("grt_", below) if self.reads(scope_of(host_of(self.rt).db, g))],
        )

    def revoke(self, id: str, reason: str, dry_run: bool) -> dict[str, int]:
        """Its reach as counts, since some of it may lie in other people's scopes."""
        with _hidden(id):
            self._require(self.reads(scope := scope_of(host_of(self.rt).db, id)))
        reach: Reach = self.rt.revoke(id, by=self._acting(scope), reason=reason, dry_run=dry_run)
        return {name: len(ids) for name, ids in vars(reach).items()}

    def _acting(self, scope: str) -> Principal:
        return self.config.principal(self.name, scope)

    def _require(self, allowed: bool) -> None:
        if not allowed:
            raise NotFound

    def _request(self, id: str) -> Request:
        with _hidden(id):
            request = self.rt.request(id)
            self._require(self.holds(request.scope))
        return request

    def _trimmed(self, request: Request) -> Request:
        memories = tuple(replace(one, inherited_from=None) for one in request.memories)
        return replace(
            request, memories=memories, evidence=tuple(o for o in request.evidence if self.reads(o.scope))
        )

    def _resumed(self, request: Request) -> Request:
        """Carry the run on here, unless Temporal's workers will. A short run ends before the reply."""
        agent = self.agents.get(self.rt.get_run(request.run_id).agent)

        def resume(agent: Agent) -> None:
            try:
                self.rt.resume(agent, request.run_id)
            except Exception:
                _log.exception("%s could not be resumed", request.run_id)

        if agent and request.state != "open" and not self.config.temporal:
            thread = threading.Thread(target=resume, args=(agent,), daemon=True)
            thread.start()
            thread.join(3)
        return self._trimmed(request)


@contextmanager
def _hidden(id: str) -> Iterator[None]:
    """What belongs to someone else gets the same answer as what does not exist."""
    try:
        yield
    except NotFound:
        raise NotFound(f"There is no {id!r} in your scopes.") from None
