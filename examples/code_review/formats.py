"""A review as text, JSON, SARIF or GitHub annotations.

Paths, messages and test output come from the change. In no format can they move a terminal's cursor or form a
command to a CI runner, which looks for `::` at the start of a line, and for `##[` anywhere.
"""

import json
import re
import unicodedata
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from .checks import Verification
from .gate import Dismissal
from .policy import SEVERITIES, Finding

_SARIF_LEVELS = {"blocker": "error", "warning": "warning", "note": "note"}
_GITHUB_LEVELS = {"blocker": "error", "warning": "warning", "note": "notice"}


class Dismissed(BaseModel):
    finding: Finding
    dismissal: Dismissal


class Report(BaseModel):
    passed: bool
    """False too if no linter read any of its new code."""
    failed: bool
    unchecked: list[str]
    base: str
    files: int
    findings: list[Finding]
    dismissed: list[Dismissed]
    tests: Verification
    opinions: list[Finding]
    notes: list[str]
    run: str


def plain(text: str) -> str:
    """One line that means nothing to a terminal or to a runner."""
    shown = "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSEEN else char for char in text)
    return re.sub(r"^(\s*):(?=:)", r"\1: ", re.sub(r"##(?=\w*\[)", "## ", shown))


_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def _summary(report: Report) -> str:
    counts = [(sum(one.severity == level for one in report.findings), level) for level in SEVERITIES]
    counts += [(len(report.tests.failures), "failed test command"), (len(report.dismissed), "dismissal")]
    told = ", ".join(f"{n} {what}{'s' * (n != 1)}" for n, what in counts if n) or "no findings"
    if not (report.failed or report.passed):
        tests = " Its tests ran, and did not fail it." if report.tests.ran else ""
        return f"Not checked: no linter read {_files(len(report.unchecked))} against {report.base}.{tests}"
    if report.failed:
        return f"Failed: {told}, in {_files(report.files)} against {report.base}."
    others = f" Not checked: {_files(len(report.unchecked))}." if report.unchecked else ""
    return f"Passed: {told}, in {_files(report.files - len(report.unchecked))} against {report.base}.{others}"


def _files(count: int) -> str:
    return f"{count} changed file{'s' * (count != 1)}"


def _about(one: Dismissal) -> str:
    return f"dismissed by {', '.join(one.by)} until {one.until:%Y-%m-%d} ({one.memory}): {one.reason}"


def _line(finding: Finding, label: str) -> str:
    return f"{finding.path}:{finding.line}: {label}: {finding.message}"


def _details(report: Report) -> list[str]:
    lines = []
    for one in report.dismissed:
        lines += [f"{_line(one.finding, 'dismissed')} [{one.finding.id}]", f"  {_about(one.dismissal)}"]
    lines += [f"Ran: {command}" for command in report.tests.ran]
    lines += [f"Skipped: {command}" for command in report.tests.skipped]
    for failure in report.tests.failures:
        first, *output = failure.splitlines()
        lines += [f"FAILED {first}", *(f"  | {line.expandtabs()}" for line in output)]
    return [*lines, *(f"Note: {note}" for note in report.notes), _summary(report)]


def as_text(report: Report) -> str:
    lines = [f"{_line(one, one.severity)} [{one.id}]" for one in report.findings]
    lines += [_line(one, "a model's opinion") for one in report.opinions]
    return "\n".join(map(plain, [*lines, *_details(report)]))


def as_github(report: Report) -> str:
    def data(text: str) -> str:
        return plain(text).replace("%", "%25")

    def annotation(finding: Finding, title: str) -> str:
        where = {"file": finding.path, "line": str(finding.line), "title": title}
        named = ",".join(
            f"{key}={data(one).replace(':', '%3A').replace(',', '%2C')}" for key, one in where.items()
        )
        return f"::{_GITHUB_LEVELS[finding.severity]} {named}::{data(finding.message)}"

    lines = [annotation(one, f"{one.severity} {one.id}") for one in report.findings]
    lines += [annotation(one, "A model's opinion") for one in report.opinions]
    lines += [f"::error title=Tests::{data(failure.splitlines()[0])}" for failure in report.tests.failures]
    lines += [f"::warning title=Review::{data(note)}" for note in report.notes]
    # GitHub shows only ten annotations of a kind, and its log leaves out their places and titles.
    return "\n".join([*lines, as_text(report)])


def _json(data: Any) -> str:
    return json.dumps(data, indent=2).replace("##", "#\\u0023")


def as_json(report: Report) -> str:
    return _json(report.model_dump(mode="json"))


def as_sarif(report: Report) -> str:
    def result(finding: Finding) -> dict[str, Any]:
        place = {"artifactLocation": {"uri": quote(finding.path)}, "region": {"startLine": finding.line}}
        return {
            "ruleId": finding.rule,
            "level": _SARIF_LEVELS[finding.severity],
            # Brackets would be read as a link.
            "message": {"text": re.sub(r"([\[\]])", r"\\\1", finding.message)},
            "locations": [{"physicalLocation": place}],
        } | ({"partialFingerprints": {"blackboardReview/v1": finding.id}} if finding.id else {})

    # GitHub ignores a result's suppressions, so a dismissed finding is left out.
    results = list(map(result, [*report.findings, *report.opinions]))
    told = [{"level": "error", "message": {"text": failure}} for failure in report.tests.failures]
    told += [{"level": "note", "message": {"text": note}} for note in report.notes]
    rules = [{"id": id} for id in sorted({one["ruleId"] for one in results})]
    run = {
        "tool": {"driver": {"name": "blackboard-review", "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": told}],
        "results": results,
    }
    return _json({"version": "2.1.0", "runs": [run]})


FORMATS = {"text": as_text, "json": as_json, "sarif": as_sarif, "github": as_github}
