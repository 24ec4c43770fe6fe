"""Review a git change: blackboard run examples/code_review --set repo=PATH --set base=REF"""

from datetime import timedelta

from pydantic import BaseModel

from blackboard import Agent, Approved, Context, Escalate, Reject, Remembered, Verdict, render

from . import git
from .checks import POLICY_FILE, Finding, Policy, failure_of, lint, read_policy


class ReviewRequest(BaseModel):
    repo: str
    base: str
    head: str = "HEAD"


class ChangedCode(BaseModel):
    repo: str
    head: str
    policy: Policy
    files: list[git.ChangedFile]

    @property
    def lines(self) -> int:
        return sum(len(file.added) + file.removed for file in self.files)


class ReviewFindings(BaseModel):
    findings: list[Finding]


class Verification(BaseModel):
    ran: list[str]
    skipped: list[str]
    failures: list[str]


class MergeRecommendation(BaseModel):
    merge: bool
    findings: list[Finding]
    verification: Verification

    def __str__(self) -> str:
        tests = self.verification
        lines = ["Recommendation: merge" if self.merge else "Recommendation: request changes"]
        lines += [f"  {one.path}:{one.line}: {one.message}" for one in self.findings]
        lines += [f"  ran: {command}" for command in tests.ran] or ["  no tests ran"]
        lines += [f"  skipped: {command}" for command in tests.skipped]
        return "\n".join(lines + [f"  FAILED {failure}" for failure in tests.failures])


class RememberedTestHabit(Remembered):
    """The team skips its integration tests for changes of up to `max_lines` lines."""

    max_lines: int


class RememberedStyle(Remembered):
    """How the team likes its code."""


class ApprovedTestWaiver(Approved):
    max_lines: int


agent = Agent("code-review", description="Reviews a git change.", strict=True)


@agent.action(cost=0.1)
def load_change(request: ReviewRequest) -> ChangedCode:
    repo = git.git(request.repo, "rev-parse", "--show-toplevel").rstrip("\n")
    base, head = git.commit(repo, request.base), git.commit(repo, request.head)
    fork_point = git.git(repo, "merge-base", base, head).strip()
    files = git.changed_files(repo, fork_point, head)
    return ChangedCode(repo=repo, head=head, policy=read_policy(repo, base), files=files)


@agent.action(cost=0.5)
def review(change: ChangedCode, style: list[RememberedStyle], ctx: Context) -> ReviewFindings:
    with git.checkout(change.repo, change.head) as tree:
        findings = lint(tree, change.files, change.policy)
    if any(file.path == POLICY_FILE for file in change.files):
        findings.append(
            Finding(path=POLICY_FILE, line=1, message="The review policy changes; a person should look.")
        )
    if ctx.llm.available and change.lines:
        diff = "\n".join(file.patch for file in change.files)[:60_000]
        system = (
            "Review this diff. Report only real defects, each with its path and its line in the new file."
        )
        opinion = ctx.llm.create(ReviewFindings, f"{render(style)}\n\n{diff}", system=system)
        changed = {(file.path, line) for file in change.files for line in file.added}
        findings += [one for one in opinion.findings if (one.path, one.line) in changed]
    return ReviewFindings(findings=findings)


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
    return MergeRecommendation(merge=merge, findings=review.findings, verification=verification)


def verify(change: ChangedCode, commands: list[str], skipped: list[str]) -> Verification:
    commands = commands if change.files else []
    with git.checkout(change.repo, change.head) as tree:
        results = [failure_of(command, tree, change.policy.timeout_seconds) for command in commands]
    return Verification(ran=commands, skipped=skipped, failures=[failure for failure in results if failure])
