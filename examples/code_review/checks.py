"""Which findings a change brings, and whether its tests pass."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from . import commands, git
from .linters import findings_in
from .policy import POLICY_FILE, SEVERITIES, ChangedCode, Finding, policy_in

__all__ = ["Finding", "Verification", "lint", "lint_and_coverage", "verify"]

_SILENCER = re.compile(
    rb"(?i)(?:#|//|/\*|--).*?\b(?P<word>noqa|ruff\s*:|isort\s*:|nosec|nosemgrep|nolint|"
    rb"eslint-disable|shellcheck\s+disable|pylint\s*:\s*disable).*"
)
_SILENCING_WORD = re.compile(rb"(?i)noqa|ruff|isort|nosec|nosemgrep|nolint|eslint|shellcheck|pylint")


class Verification(BaseModel):
    ran: list[str]
    skipped: list[str]
    failures: list[str]
    notes: list[str] = []


@dataclass(eq=False)
class _Seen:
    finding: Finding
    text: str
    """Of its line."""
    hunk: int | None
    """Which part of the file's change it lies in, if any."""

    @property
    def kind(self) -> tuple[str, str]:
        # A message may name a line or a length, which an unrelated edit changes.
        return self.finding.path, re.sub(r"(?<![\w`'])\d+\b", "#", self.finding.message)


def lint(change: ChangedCode) -> list[Finding]:
    """What the head has and the base does not, wherever its line is. The most severe come first."""
    return lint_and_coverage(change)[0]


def lint_and_coverage(change: ChangedCode) -> tuple[list[Finding], list[str]]:
    """With the changed files that no linter read."""
    if not change.files:
        return [], []
    with (
        git.checkout(change.repo, change.fork_point) as before,
        git.checkout(change.repo, change.head) as after,
    ):
        silenced = _unsilence(change, before, after)
        in_base = findings_in(before, change, head=False)
        in_head = findings_in(after, change, head=True)
        old = _seen(change, before, in_base.findings, head=False)
        new = _seen(change, after, in_head.findings, head=True)
    # Each of the base's findings accounts for one of the head's: on an untouched line, a moved one, or an edited one.
    for key in (
        lambda one: (one.kind, one.text, one.hunk is None),
        lambda one: (one.kind, one.text),
        lambda one: (one.kind, one if one.hunk is None else one.hunk),
    ):
        old, new = _unpaired(old, new, key)
    found, count = [], Counter[Hashable]()
    for one in sorted(new, key=lambda one: (one.finding.path, one.finding.line)):
        count[one.kind, one.text] += 1
        one.finding.id = _id(*one.kind, one.text, count[one.kind, one.text])
        if (one.finding.path, one.finding.line) in silenced:
            one.finding.message += " (a comment that the change adds cannot silence it)"
        found.append(one.finding)
    found = sorted([*found, *_about_the_change(change)], key=lambda one: SEVERITIES.index(one.severity))
    unread = (
        file.path for file in change.files if file.path not in (in_base if file.deleted else in_head).files
    )
    return found, [path for path in unread if path != POLICY_FILE]


def _id(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _about_the_change(change: ChangedCode) -> Iterator[Finding]:
    for file in change.files:
        if POLICY_FILE in (file.path, file.old_path):
            message = "The review policy changes; a person should look."
            finding = Finding(
                path=file.path, line=1, message=message, rule="policy", id=_id("policy", file.patch)
            )
            try:
                policy_in(change.repo, git.listing(change.repo, change.head))
            except git.ReviewError as error:
                finding.message, finding.severity = f"The new review policy is not valid. {error}", "blocker"
            yield finding
        if file.submodule:
            message = "This submodule changes, and what is in it was not reviewed."
            yield Finding(
                path=file.path, line=1, message=message, rule="submodule", severity="note", id=_id(file.path)
            )


def _lines(tree: str, path: str) -> list[bytes]:
    file = Path(tree, git.on_disk(path))
    inside = Path(os.path.realpath(file)) == file and file.is_relative_to(tree)
    return file.read_bytes().split(b"\n") if inside and file.is_file() else []


def _unsilence(change: ChangedCode, before: str, after: str) -> set[tuple[str, int]]:
    """Spoil each `noqa` and the like that the change adds. One that it only moves, or whose line it edits, stays."""
    moved, edited, spoilt = Counter[bytes](), Counter[tuple[str, bytes]](), set()
    for file in change.files:
        lines = _lines(before, file.old_path or file.path)
        for line in (
            line for start, count, _, _ in file.hunks for line in lines[start - 1 : start - 1 + count]
        ):
            if found := _SILENCER.search(line[:2000]):
                moved[line.strip()] += 1
                edited[file.path, line[found.start("word") :].strip()] += 1
    for file in change.files:
        lines = _lines(after, file.path)
        # A file with a zero byte in it has no lines for git, and a linter may still read it.
        for n in range(1, len(lines) + 1) if file.binary else (n for n in file.added if n <= len(lines)):
            line = lines[n - 1]
            if not _SILENCING_WORD.search(line) or not (found := _SILENCER.search(line)):
                continue
            comment = file.path, line[found.start("word") :].strip()
            if moved[line.strip()] > 0 or edited[comment] > 0:
                moved[line.strip()] -= 1
                edited[comment] -= 1
                continue
            start = found.start("word")
            lines[n - 1] = line[:start] + _SILENCING_WORD.sub(lambda word: b"x" * len(word[0]), line[start:])
            spoilt.add((file.path, n))
        if any(path == file.path for path, _ in spoilt):
            Path(after, git.on_disk(file.path)).write_bytes(b"\n".join(lines))
    return spoilt


def _seen(change: ChangedCode, tree: str, findings: list[Finding], *, head: bool) -> list[_Seen]:
    files = {file.path if head else file.old_path or file.path: file for file in change.files}
    lines, seen = cache(lambda path: _lines(tree, path)), []
    for finding in findings:
        text = b"".join(lines(finding.path)[finding.line - 1 : finding.line]).decode(errors="replace").strip()
        file, hunk = files.get(finding.path), None
        if file:
            spans = (one[2:] if head else one[:2] for one in file.hunks)
            hunk = next(
                (n for n, (start, count) in enumerate(spans) if start <= finding.line < start + count), None
            )
            finding.path = file.path
        seen.append(_Seen(finding, text, hunk))
    return seen


def _unpaired(
    old: list[_Seen], new: list[_Seen], key: Callable[[_Seen], Hashable]
) -> tuple[list[_Seen], list[_Seen]]:
    waiting, left = defaultdict(list), []
    for one in old:
        waiting[key(one)].append(one)
    for one in new:
        if waiting[key(one)]:
            waiting[key(one)].pop()
        else:
            left.append(one)
    return [one for group in waiting.values() for one in group], left


def verify(change: ChangedCode, wanted: list[str], skipped: list[str]) -> Verification:
    result = Verification(ran=wanted if change.files else [], skipped=skipped, failures=[])
    if not result.ran:
        return result
    result.notes += [
        f"The submodule {path} was empty for the tests. Run `git submodule update --init --recursive` first."
        for path, commit in git.submodules_in(change.repo, change.head).items()
        if not git.has_submodule(change.repo, path, commit)
    ]
    for command, done in zip(wanted, _tested(change, change.head, wanted), strict=True):
        if done.code == 0:
            continue
        if change.tests_are_guessed and not _could_run(done):
            result.failures.append(
                f"{command} could not run the tests. Install the project's dependencies beside the reviewer, name "
                f"its test command in {POLICY_FILE}, or pass --no-tests:\n{done.ending()}"
            )
        elif change.tests_are_guessed and _no_worse(done, *_tested(change, change.fork_point, [command])):
            result.notes.append(
                f"{command} fails in the same way without the change, so that is not counted. To count it, name "
                f"the test command in {POLICY_FILE}."
            )
        else:
            how = "did not finish" if done.code is None else f"exited with {done.code}"
            result.failures.append(f"{command} {how}:\n{done.ending()}")
    return result


def _tested(change: ChangedCode, at: str, wanted: list[str]) -> list[commands.Done]:
    with git.checkout(change.repo, at, submodules=True) as tree:
        # The tests must import this copy, and not one that is installed.
        path = os.pathsep.join(filter(None, [os.path.join(tree, "src"), tree, os.environ.get("PYTHONPATH")]))
        more = (
            {"PYTEST_ADDOPTS": "--continue-on-collection-errors -rfE --color=no"}
            if change.tests_are_guessed
            else {}
        )
        return [
            commands.run(one, tree, change.policy.timeout_seconds, PYTHONPATH=path, **more) for one in wanted
        ]


def _could_run(done: commands.Done) -> bool:
    """Whether pytest collected every file, and some test passed or failed."""
    uncollected = re.search(
        r"^ERROR (?!\S*::)", done.output.rpartition("short test summary info")[2], re.MULTILINE
    )
    return done.code is None or (not uncollected and bool(re.search(r"\d+ (passed|failed)", done.output)))


def _no_worse(head: commands.Done, base: commands.Done) -> bool:
    def failing(done: commands.Done) -> set[str]:
        return set(re.findall(r"^(?:FAILED|ERROR) (.+?)(?: - .*)?$", done.output, re.MULTILINE))

    return head.code is not None and head.code == base.code and failing(head) <= failing(base)
