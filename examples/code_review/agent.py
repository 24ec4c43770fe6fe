"""Review a git change: blackboard run examples/code_review --set repo=PATH --set base=REF

This is the agent to read first. The `blackboard-review` command runs the one in gate.py, which uses the same checks.
"""

from datetime import timedelta

from pydantic import BaseModel

from blackboard import Agent, Approved, Context, Escalate, Reject, Remembered, Verdict, render

from .checks import Verification, lint_and_coverage, verify
from .opinion import RememberedStyle, ask_model, pieces
from .policy import ChangedCode, Finding, read_change


class ReviewRequest(BaseModel):
    repo: str
    base: str
    head: str = "HEAD"


class ReviewFindings(BaseModel):
    findings: list[Finding]
    unchecked: list[str] = []


class MergeRecommendation(BaseModel):
    merge: bool
    findings: list[Finding]
    verification: Verification
    unchecked: list[str] = []

    def __str__(self) -> str:
        tests = self.verification
        lines = ["Recommendation: merge" if self.merge else "Recommendation: request changes"]
        lines += [f"  {one.path}:{one.line}: {one.message}" for one in self.findings]
        lines += [f"  no linter checked: {path}" for path in self.unchecked]
        lines += [f"  ran: {command}" for command in tests.ran] or ["  no tests ran"]
        lines += [f"  skipped: {command}" for command in tests.skipped]
        lines += [f"  {note}" for note in tests.notes]
        return "\n".join(lines + [f"  FAILED {failure}" for failure in tests.failures])


class RememberedTestHabit(Remembered):
    """The team skips its integration tests for changes of up to `max_lines` lines."""

    max_lines: int


class ApprovedTestWaiver(Approved):
    max_lines: int


agent = Agent("code-review", description="Reviews a git change.", strict=True)


@agent.action(cost=0.1)
def load_change(request: ReviewRequest) -> ChangedCode:
    return read_change(request.repo, request.base, request.head)


@agent.action(cost=0.5)
def review(change: ChangedCode, style: list[RememberedStyle], ctx: Context) -> ReviewFindings:
    findings, unchecked = lint_and_coverage(change)
    for piece in pieces(change) if ctx.llm.available else ():
        findings += ask_model(ctx, piece, render(style)).findings
    return ReviewFindings(findings=findings, unchecked=unchecked)


@agent.action(cost=0.8)
def run_all_tests(change: ChangedCode) -> Verification:
    return verify(change, change.policy.unit_tests + change.policy.integration_tests, skipped=[])


@agent.action(cost=0.2)
def run_unit_tests(change: ChangedCode, waiver: ApprovedTestWaiver) -> Verification:
    return verify(change, change.policy.unit_tests, skipped=change.policy.integration_tests)


@agent.promotion
def waive_tests(habit: RememberedTestHabit, change: ChangedCode) -> Verdict[ApprovedTestWaiver]:
    if change.lines > habit.max_lines or any(file.binary for file in change.files):
        return Reject("the change is not small")
    return Escalate(ApprovedTestWaiver(max_lines=habit.max_lines), to="maintainer", ttl=timedelta(days=30))


@agent.goal
def recommend(review: ReviewFindings, verification: Verification) -> MergeRecommendation:
    """Recommend whether to merge a change."""
    merge = not review.findings and not verification.failures
    return MergeRecommendation(
        merge=merge, findings=review.findings, verification=verification, unchecked=review.unchecked
    )
