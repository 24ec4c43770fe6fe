"""The half of `Runtime` that people use: deciding, undoing and explaining."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from .. import governance
from ..actions import Agent
from ..board import (
    Authority,
    InputError,
    Principal,
    Registry,
    checked_scope,
    moment,
    principal,
    seconds,
    validate_count,
    validate_label,
    validate_text,
    with_classes_of,
)
from ..governance import Request
from ..store import (
    EVERYWHERE,
    UNFINISHED,
    Database,
    HasPool,
    Reach,
    audit,
    prune_runs,
    requests,
    runs,
    stop_runs,
    twin,
)
from ._answers import asked_in, correction, outcome_of, typed
from ._host import Host
from ._outcomes import Status
from ._run import Run, load_run
from .journal import wind_up_stopped_runs
from .reports import Why, why


@dataclass(frozen=True)
class RunInfo:
    """One line of `rt.runs()`. For a run's values and steps, pass its id to `rt.get_run`.

    Attributes:
        id: The run's id.
        agent: Its agent's name.
        scope: The scope that it was started in.
        status: How it stands.
        reason: Why it waits, or why it ended without a result.
        started: When it was stored.
        parent: The run that it is a step of, if it was delegated.
    """

    id: str
    agent: str
    scope: str
    status: Status
    reason: str
    started: datetime
    parent: str | None


class Oversight(HasPool):
    _db: Database
    _host: Host

    def pending(self, *, scope: str | None = None, run_id: str | None = None) -> list[Request]:
        """List the questions that runs are waiting for people to answer.

        Args:
            scope: Only those in this scope and the narrower ones.
            run_id: Only those of this run.

        Returns:
            The open requests, oldest first.
        """
        wind_up_stopped_runs(self._db)
        with self._db.read() as tx:
            rows = requests.still_open(tx, scope and checked_scope(scope), run_id)
            return [governance.describe(tx, row) for row in rows]

    def request(self, id: str) -> Request:
        """Look up one request, whether it is open or not.

        Args:
            id: The request's id.

        Returns:
            The request, with the answers that it has had.

        Raises:
            NotFound: There is no such request.
        """
        with self._db.read() as tx:
            return governance.describe(tx, requests.find(tx, id))

    def decide(
        self,
        id: str,
        *,
        by: Principal,
        approve: bool,
        reason: str = "",
        value: object = None,
        agent: Agent | None = None,
        once: bool = False,
    ) -> Request:
        """Approve or deny a request of the kind `promotion` or `confirm`. Resume its run afterwards.

        Args:
            id: The request, from `pending()`.
            by: Who decides. They need the request's role and authority.
            approve: True or False. The first answer from each person stands.
            reason: Kept in the audit, and shown by `why`.
            value: Approves this in place of what a promotion proposed, for this run alone. If the request needs
                more approvals, it is closed, and a new one asks the others about the corrected value.
            agent: The run's agent, if `value` is plain data and this runtime has not run it.
            once: Approves for this run alone, where the request says that a yes would also cover later runs.

        Returns:
            The request that now holds the answer. After such a correction, that is the new one.

        Raises:
            AuthorityError: `by` may not answer it.
            AlreadyDecided: It is closed or was corrected, or `by` has approved it already.
        """
        _yes_or_no(approve, "approve=")
        scope, terms, classes = self._asked(id, agent)
        if value is not None and not (approve and terms.proposal and terms.expects):
            raise InputError("value= corrects what a promotion proposed, when approving it. Drop it here.")
        corrected = None
        if value is not None:
            corrected = correction(
                terms.expects[0][0], with_classes_of(self.request(id).value, value), classes
            )
        by, reason, once = principal(by), validate_text(reason, "A reason"), _yes_or_no(once, "once=")
        with self._db.write(scope) as tx:
            answered = governance.decide(tx, id, by, approve, reason, corrected, once)
        return self.request(answered)

    def resolve(
        self,
        id: str,
        *,
        by: Principal,
        happened: bool,
        result: object = None,
        retry: bool = True,
        reason: str = "",
        agent: Agent | None = None,
    ) -> Request:
        """Say whether an effect happened, after a crash or an error has left that unknown. Resume the run afterwards.

        Args:
            id: The id of a request whose `kind` is "outcome".
            by: Who says so. They need `MEMBER` authority, and the effect's `confirm=` role if it has one.
            happened: Whether the effect took place.
            result: If it did, what it would have returned. This may be left out if the run has been stopped. For a
                tool it is optional, and is whatever the model should read.
            retry: If it did not, whether to try it again. With False the step fails.
            reason: Why, for the audit.
            agent: The run's agent, needed to check a `result` given as plain data in a process that has not run it.

        Returns:
            The request, now closed.

        Raises:
            AuthorityError: That person may not answer it.
            AlreadyDecided: The request is closed.
            InputError: The result is missing or does not fit, or the request is of another kind.
        """
        _yes_or_no(happened, "happened=")
        scope, terms, classes = self._asked(id, agent)
        given: dict[str, Any] = {"happened": happened, "retry": _yes_or_no(retry, "retry=")}
        if happened and not terms.proposal and not terms.expects:
            given |= {} if result is None else {"result": to_jsonable_python(result, fallback=str)}
        elif happened and not terms.proposal:
            if result is not None or self.get_run(self.request(id).run_id).status is not Status.STOPPED:
                given |= outcome_of(terms.expects, result, classes)
        elif result is not None:
            raise InputError("Only an effect that happened has a result. Drop result=.")
        with self._db.write(scope) as tx:
            governance.answer(tx, id, principal(by), "outcome", given, validate_text(reason, "A reason"))
        return self.request(id)

    def send(
        self,
        run_id: str,
        value: object,
        *,
        by: Principal,
        agent: Agent | None = None,
        request: str | None = None,
    ) -> Request:
        """Deliver the value that a run waits for. Resume the run afterwards.

        Args:
            run_id: The run.
            value: An instance of the type that it waits for, or plain data to be validated.
            by: Who sends it.
            agent: The run's agent, if `value` is plain data and this runtime has not run it.
            request: The id of the question that this answers. Pass it whenever a person answers: without it the
                value goes to whatever the run asks now, which may be a question that they never saw.

        Raises:
            InputError: The value does not fit, or the run has asked no such question.
            AlreadyDecided: That question is closed.
        """
        with self._db.read() as tx:
            run = runs.find(tx, run_id)
            id = requests.for_a_value(
                tx, run_id, None if request is None else validate_label(request, "request=, an id,")
            )
        if id is None:
            where = "" if request is None else f" in {request}"
            raise InputError(
                f"{run_id} is {run.status}, and has not asked for a value{where}. See what is pending."
            )
        scope, terms, classes = self._asked(id, agent)
        with self._db.read() as tx:
            # Before the value is looked at, since one that was meant for a later question may not fit.
            governance.admit(tx, requests.find(tx, id), principal(by), ("value",))
        given = {"values": [typed(terms.expects[0][0], value, classes)]}
        with self._db.write(scope) as tx:
            governance.answer(tx, id, principal(by), "value", given)
        return self.request(id)

    def cancel(self, run_id: str, *, by: Principal | None = None, reason: str = "") -> Run[Any]:
        """Stop a run for good, with the steps and the runs that it started. An effect in flight is not cut off.

        Args:
            run_id: The run's id.
            by: Who cancels it, for the audit.
            reason: Why, for the audit.

        Returns:
            The run as it stands. One that had already ended is not changed.

        Raises:
            NotFound: There is no such run.
        """
        actor = None if by is None else principal(by).name
        with self._db.write(EVERYWHERE) as tx:
            if runs.find(tx, run_id).status in UNFINISHED:
                stop_runs(tx, [run_id], "it was cancelled")
                audit.log(tx, "cancel", run_id, {}, actor=actor, reason=validate_text(reason, "A reason"))
        return self.get_run(run_id)

    def revoke(
        self,
        id: str | None = None,
        *,
        by: Principal,
        reason: str = "",
        source: str | None = None,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> Reach:
        """Declare an observation, a memory or a grant wrong. That ends it, and everything that rests on it.

        The records stay in the history, so `why` can still explain past runs. To delete someone's words, use
        `erase`.

        Args:
            id: What to revoke.
            by: Who revokes it. They need its authority, or to be its only speaker.
            reason: Why, for the audit.
            source: In place of an id: revoke everything that came from this source.
            scope: Look only in this scope and the narrower ones.
            dry_run: Only report what would be reached, and change nothing.

        Returns:
            What it reached: the ids in `records`, `grants`, `requests` and `reviews`, and those of the runs that were
            `stopped`, will be `replanned`, or had `finished`.

        Raises:
            AuthorityError: That person may not revoke it.
            NotFound: Nothing has that id.
        """
        if (id is None) == (source is None):
            raise InputError("Name either an id or a source to revoke.")
        validate_label(source if id is None else id, "What to revoke")
        within = None if scope is None else checked_scope(scope)
        return governance.revoke(
            self._db, id, source, within, principal(by), validate_text(reason, "A reason"), dry_run
        )

    def erase(self, name: str, *, by: Principal, dry_run: bool = False) -> Reach:
        """Delete what a person said, and everything that was made from it, from every table and index.

        This cannot be undone. It does not reach backups, exports or a model provider's logs.

        Args:
            name: The name of the `Principal` to erase.
            by: Who erases. They need the authority of that person's strongest record, or to be that person.
            dry_run: Only report what would be reached, and change nothing.

        Returns:
            What it reached, as for `revoke`.

        Raises:
            AuthorityError: `by` may not erase that person.
            StoreError: The words may still be in the database's files. Fix the cause, and erase again.
        """
        return governance.erase(self._db, name, principal(by), dry_run)

    def why(self, run_id: str) -> Why:
        """Explain what part memory and people had in a run.

        Args:
            run_id: The run's id.

        Returns:
            A report to print. For each step it has the grants, the memories and original words behind them, and the
            advice that was read.

        Raises:
            NotFound: There is no such run.
        """
        with self._db.read() as tx:
            return why(tx, run_id)

    def verify(self, head: str | None = None) -> str:
        """Check that no event in the audit was edited, removed or reordered.

        Args:
            head: What an earlier call returned. Passing it also catches an audit that was cut short or rebuilt.

        Returns:
            The audit's current head. Keep it outside the database, and pass it next time.

        Raises:
            AuditError: The audit was altered.
        """
        return audit.verify(self._db, head)

    def get_run(self, run_id: str) -> Run[Any]:
        """Read a run from the database, without resuming it.

        Args:
            run_id: The run's id.

        Returns:
            A snapshot of the run.

        Raises:
            NotFound: There is no such run.
        """
        with self._db.read() as tx:
            agent = runs.find(tx, run_id).agent
        return load_run(self._db, run_id, self._host.graphs.get(agent))

    def runs(
        self, *, scope: str | None = None, status: Status | None = None, limit: int | None = 100
    ) -> list[RunInfo]:
        """List runs.

        Args:
            scope: Only those in this scope and the narrower ones.
            status: Only those with this status.
            limit: The most to return, or None for all.

        Returns:
            A summary of each, newest first.
        """
        within, most = (
            None if scope is None else checked_scope(scope),
            None if limit is None else validate_count(limit, "limit="),
        )
        with self._db.read() as tx:
            rows = runs.newest(tx, within, status and str(status), most)
        return [
            RunInfo(r.id, r.agent, r.scope, Status(r.status), r.reason or "", moment(r.created), r.parent)
            for r in rows
        ]

    def prune(self, older_than: timedelta, *, by: Principal) -> list[str]:
        """Delete the stored steps and values of old runs. Their grants and audit events stay.

        A run is kept for as long as the outcome of one of its effects is unknown.

        Args:
            older_than: How long ago a run must have ended.
            by: Who prunes. They need `OWNER` authority.

        Returns:
            The ids of the runs that were pruned.

        Raises:
            AuthorityError: `by` is not an owner.
        """
        principal(by, at_least=Authority.OWNER, to="prune runs")
        age = 0 if older_than == timedelta(0) else seconds(older_than, "older_than") or 0
        wind_up_stopped_runs(self._db)
        with self._db.write(EVERYWHERE) as tx:
            ids = prune_runs(tx, tx.now - age)
            audit.log(tx, "prune", "", {"runs": ids}, actor=by.name)
        return ids

    apending = twin(pending)
    arequest = twin(request)
    adecide = twin(decide)
    aresolve = twin(resolve)
    asend = twin(send)
    acancel = twin(cancel)
    arevoke = twin(revoke)
    aerase = twin(erase)
    awhy = twin(why)
    averify = twin(verify)
    aget_run = twin(get_run)
    aruns = twin(runs)
    aprune = twin(prune)

    def _asked(self, id: str, agent: Agent | None) -> tuple[str, governance.Terms, Registry]:
        return asked_in(self._host, id, agent)


def _yes_or_no(answer: object, what: str) -> bool:
    if not isinstance(answer, bool):
        raise InputError(f"{what} takes True or False, not {answer!r}. Nothing was decided.")
    return answer
