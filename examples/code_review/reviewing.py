"""Make one review: the gate decides, and a model may then add its opinion."""

from datetime import timedelta

from blackboard import Budget, Principal, Record, Run, Runtime, Status

from . import gate, opinion
from .formats import Dismissed, Report
from .git import ReviewError
from .policy import POLICY_FILE, SEVERITIES, ChangedCode, Finding

_RECENT_RUNS = 200
_FILES_NAMED = 20


def review(
    rt: Runtime, change: ChangedCode, base: str, scope: str, *, fail_on: str, run_tests: bool
) -> Report:
    # Each command has a time limit of its own.
    run = rt.run(
        gate.agent, change, gate.Job(run_tests=run_tests), scope=scope, budget=Budget(seconds=86_400)
    )
    if run.status is not Status.DONE:
        raise ReviewError(str(run.error or run.reason))
    if run.advised:
        raise ReviewError(
            "The gate's result was made with advice, so it cannot decide a job. Undo that edit to it."
        )
    standing, tests = run.result.standing, run.result.tests
    unchecked = run.get(gate.NewFindings).unchecked
    is_read = {file.path for file in change.files if not file.deleted} - {*unchecked, POLICY_FILE}
    failing = [] if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    stopped = any(one.severity in failing for one in standing.findings) or bool(failing and tests.failures)
    return Report(
        passed=not stopped and bool(is_read or not unchecked),
        failed=stopped,
        unchecked=unchecked,
        base=base,
        files=len(change.files),
        findings=standing.findings,
        dismissed=[
            Dismissed(finding=finding, dismissal=dismissal) for finding, dismissal in standing.dismissed
        ],
        tests=tests,
        opinions=[],
        notes=[
            *_about_unchecked(unchecked, tests.ran),
            *tests.notes,
            *_unapproved(rt, scope, standing.findings),
        ],
        run=run.id,
    )


def _about_unchecked(files: list[str], tests: list[str]) -> list[str]:
    more = f" and {len(files) - _FILES_NAMED} more" if files[_FILES_NAMED:] else ""
    words = (
        f"{'No linter' if tests else 'Nothing'} checked {', '.join(files[:_FILES_NAMED])}{more}. For code, add a "
        f"linter to {POLICY_FILE}, with its `files`. It counts once it is merged."
    )
    return [words] if files else []


def _unapproved(rt: Runtime, scope: str, findings: list[Finding]) -> list[str]:
    standing = {one.id for one in findings}
    return [
        f"{', '.join(record.speakers) or 'Someone'} would dismiss {one.finding}. That counts once a maintainer runs "
        f"`blackboard-review confirm {record.id}`."
        for record, one in dismissals(rt, scope)
        if one.finding in standing and "maintainer" not in record.provenance.roles
    ]


def add_opinion(rt: Runtime, change: ChangedCode, scope: str, report: Report) -> None:
    """In a run of its own, so that not even its failure can reach the report's outcome."""
    own_scope, problems = opinion.load_guidance(rt, change, scope)
    run = rt.run(opinion.agent, change, scope=own_scope)
    report.notes += [*problems, *_unread(run)]
    if run.status is Status.DONE:
        report.opinions = run.result.findings
        if run.result.elsewhere:
            report.notes.append(
                f"Left out {run.result.elsewhere} of the model's remarks, about lines that did not change."
            )


def _unread(run: Run) -> list[str]:
    if run.status is not Status.DONE:
        return [f"The model gave no opinion: {run.error or run.reason}"]
    pieces, failed = run.get_all(opinion.Piece) or [], (step.failed_items.items() for step in run.steps)
    return [
        f"The model did not read {', '.join(pieces[n].lines)}: {error}"
        for items in failed
        for n, error in items
    ]


def dismissals(rt: Runtime, scope: str) -> list[tuple[Record, gate.RememberedDismissal]]:
    """Those that have not ended."""
    found = (one for one in rt.memory.everything(scope=scope) if one.type == "RememberedDismissal")
    return [(one, one.value(gate.RememberedDismissal)) for one in found if one.state in ("live", "contested")]


def finding_named(rt: Runtime, scope: str, id: str) -> Finding | None:
    """Among those of recent reviews."""
    for info in rt.runs(scope=scope, limit=_RECENT_RUNS):
        new = rt.get_run(info.id).get(gate.NewFindings) if info.agent == gate.agent.name else None
        if found := next((one for one in (new.findings if new else ()) if one.id == id), None):
            return found
    return None


def dismiss(rt: Runtime, scope: str, finding: Finding, reason: str, by: Principal, days: float) -> Record:
    said = rt.memory.observe(reason, by=by, source="blackboard-review", scope=scope)
    dismissal = gate.RememberedDismissal(
        statement=reason, finding=finding.id, path=finding.path, rule=finding.rule
    )
    return rt.memory.remember(dismissal, evidence=[said], key=finding.id, ttl=timedelta(days=days))
