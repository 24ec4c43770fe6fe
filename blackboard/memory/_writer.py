"""The way into memory for a claim: past the write filter, and then to the store."""

import copy
from collections.abc import Sequence

from ..board import Authority, AuthorityError, InputError, Record
from ..store import Database, Edge, Tx, audit, link, new_id
from . import _claims
from ._claims import Claim
from ._policies import Policies, Screening
from ._rivals import with_agreement
from ._rows import View, record_of, require

_NO_EVIDENCE = "its evidence has ended, or is not in the run's scope"


class Writer:
    def __init__(self, db: Database, policies: Policies) -> None:
        self._db = db
        self._policies = policies

    def write(self, claim: Claim) -> Record:
        if (reason := self.screen(claim)) is not None:
            raise AuthorityError(
                f"The write filter rejected this memory: {reason}. Change it, or the policy."
            )
        return self.store(claim)

    def store(self, claim: Claim) -> Record:
        """For a claim that has been screened."""
        with self._db.write(claim.lock) as tx:
            record = _claims.remember(tx, claim)
            if not (fields := claim.value.__identity__):
                return record
            row = require(tx, record.id)
            return with_agreement(tx, View(row.scope), row, record, fields, (row.authority, 0))

    def screen(self, claim: Claim) -> str | None:
        """Settle the claim's scope and apply the write filter to it. Returns the reason if it is rejected."""
        with self._db.read() as tx:
            preview = record_of(_claims.draft(tx, claim), tx.now)
            claim.scope = preview.scope
            claim.lock = _claims.lock_for(tx, claim)
        if self._policies.write_filter is None:
            return None
        try:
            decision = self._policies.write_filter(preview.value(type(claim.value)))
        except Exception as error:
            decision = Screening("reject", f"the filter raised {error!r}")
        if not isinstance(decision, Screening):
            decision = Screening("reject", f"the filter returned {decision!r} instead of a Screening")
        if decision.outcome != "keep":
            with self._db.write(claim.scope) as tx:
                facts = {"outcome": decision.outcome, "evidence": [*claim.evidence, *claim.advice]}
                event = new_id("filter")
                audit.log(tx, "filter", event, facts, reason=decision.reason)
                link(tx, [*claim.evidence, *claim.advice, *filter(None, [claim.run_id])], event, Edge.QUOTED)
        claim.held = claim.held or decision.outcome == "hold"
        if decision.outcome == "demote":
            claim.ceiling = Authority.UNTRUSTED
            claim.demoted = True
        return decision.reason if decision.outcome == "reject" else None

    def screen_all(self, claims: Sequence[Claim]) -> tuple[list[Claim], list[str]]:
        """Put a step's claims before the write filter. Returns the claims that pass, and why the others did not."""
        kept = []
        refusals = []
        for claim in claims:
            try:
                if self.screen(claim) is None:
                    kept.append(claim)
                else:
                    refusals.append("the write filter rejected it")
            except (InputError, AuthorityError):
                refusals.append(_NO_EVIDENCE)
        return kept, refusals

    def still_sound(self, tx: Tx, claims: Sequence[Claim]) -> tuple[list[Claim], list[str]]:
        """Those that can be written now, and why the others cannot. Ask before writing any, since one may supersede
        the next's evidence.
        """
        sound = [claim for claim in claims if _can_cite(tx, claim)]
        return sound, [_NO_EVIDENCE] * (len(claims) - len(sound))

    def write_all(self, tx: Tx, claims: Sequence[Claim], results: Sequence[str]) -> None:
        """`results` were recorded in this same transaction, and are behind each claim."""
        for claim in claims:
            whole = copy.copy(claim)
            whole.as_read = claim.evidence
            whole.advice = [*claim.advice, *results]
            _claims.remember(tx, whole)


def _can_cite(tx: Tx, claim: Claim) -> bool:
    try:
        _claims.draft(tx, claim)
    except InputError:
        return False
    return True
