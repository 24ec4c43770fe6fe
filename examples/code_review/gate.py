"""The agent whose result passes or fails a job. Memory reaches it only as approved dismissals, never as advice."""

from datetime import datetime

from pydantic import BaseModel

from blackboard import Agent, All, Approved, Promote, Reject, Remembered, Verdict
from blackboard.rules import said_by

from .checks import Verification, lint_and_coverage, verify
from .policy import ChangedCode, Finding


class Job(BaseModel):
    run_tests: bool = True


class NewFindings(BaseModel):
    findings: list[Finding]
    unchecked: list[str] = []  # the changed files that no linter read


class RememberedDismissal(Remembered):
    """Someone says that a finding should not count. The statement is their reason."""

    finding: str
    path: str
    rule: str


class Dismissal(BaseModel):
    finding: str
    reason: str
    by: list[str]
    memory: str
    until: datetime


class ApprovedDismissal(Approved):
    dismissal: Dismissal


class Standing(BaseModel):
    """The findings that count, and those that were dismissed."""

    findings: list[Finding]
    dismissed: list[tuple[Finding, Dismissal]]


class Outcome(BaseModel):
    standing: Standing
    tests: Verification


NOT_HERE = "this change does not have that finding"
agent = Agent("review-gate", description="Decides whether a git change passes.", strict=True)


@agent.action
def find(change: ChangedCode) -> NewFindings:
    findings, unchecked = lint_and_coverage(change)
    return NewFindings(findings=findings, unchecked=unchecked)


@agent.promotion
def accept_dismissal(dismissal: RememberedDismissal, new: NewFindings) -> Verdict[ApprovedDismissal]:
    about, source = (dismissal.finding, dismissal.path, dismissal.rule), dismissal.provenance
    if all((one.id, one.path, one.rule) != about for one in new.findings):
        return Reject(NOT_HERE)
    if source.expiry is None:
        return Reject("a dismissal must expire")
    approved = Dismissal(
        finding=dismissal.finding,
        reason=dismissal.statement,
        by=list(source.speakers),
        memory=source.id,
        until=source.expiry,
    )
    return said_by(dismissal, "maintainer") or Promote(
        ApprovedDismissal(dismissal=approved), "a maintainer dismissed it"
    )


@agent.action
def apply_dismissals(new: NewFindings, dismissals: All[ApprovedDismissal]) -> Standing:
    by_finding = {one.dismissal.finding: one.dismissal for one in dismissals}
    return Standing(
        findings=[one for one in new.findings if one.id not in by_finding],
        dismissed=[(one, by_finding[one.id]) for one in new.findings if one.id in by_finding],
    )


@agent.goal
def run_tests(change: ChangedCode, job: Job, standing: Standing) -> Outcome:
    """It comes last, since the tests run the change's own code, which must have no say in the findings."""
    every = change.policy.unit_tests + change.policy.integration_tests
    tests = verify(change, every, []) if job.run_tests else verify(change, [], every)
    return Outcome(standing=standing, tests=tests)
