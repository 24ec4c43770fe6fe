"""The repository's policy, and the change that is reviewed under it."""

import tomllib
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from . import git

POLICY_FILE = ".code-review.toml"
PYTEST = "python -m pytest -q"
Severity = Literal["blocker", "warning", "note"]
SEVERITIES: list[Severity] = ["blocker", "warning", "note"]


class Linter(BaseModel):
    """Its command prints SARIF, or writes it to the file `{output}`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    command: str
    config: list[str] = []  # patterns for its settings, which are taken from the base


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ruff_rules: list[str] | None = None
    # Code that cannot run as it is written: bad syntax, undefined names, misplaced statements and broken formats.
    ruff_blockers: list[str] = [
        "invalid-syntax",
        "E9",
        "F404",
        "F407",
        "F501",
        "F507",
        "F521",
        "F524",
        "F70",
        "F82",
    ]
    linters: list[Linter] = []
    unit_tests: list[str] = []
    integration_tests: list[str] = []
    timeout_seconds: float = Field(default=600, gt=0, allow_inf_nan=False)


class ChangedCode(BaseModel):
    repo: str
    head: str
    policy: Policy
    files: list[git.ChangedFile]
    base: str = ""  # where the policy, the linters' settings and the guidance come from
    fork_point: str = ""  # what the head is compared with
    tests_are_guessed: bool = False

    @property
    def lines(self) -> int:
        return sum(len(file.added) + file.removed for file in self.files)


class Finding(BaseModel):
    path: str
    line: int
    message: str
    severity: Severity = "warning"
    rule: str = ""
    id: str = ""  # the same for as long as the file, the rule and the line's text are


def read_change(path: str, base: str, head: str | None) -> ChangedCode:
    """With no `head`, it is the working tree."""
    repo = git.top_folder(path)
    base, last = git.commit(repo, base), git.commit(repo, head or "HEAD")
    start, end = git.fork_point(repo, base, last), last if head else git.working_tree(repo)
    files = git.listing(repo, base)
    policy, guessed = _policy(repo, files), False
    if POLICY_FILE not in files:
        guessed = any(
            PurePosixPath(name).match(like) for name in files for like in ("test_*.py", "*_test.py")
        )
        policy.unit_tests = [PYTEST] if guessed else []
    changed = git.changed_files(repo, start, end)
    return ChangedCode(
        repo=repo,
        head=end,
        base=base,
        fork_point=start,
        files=changed,
        policy=policy,
        tests_are_guessed=guessed,
    )


def _policy(repo: str, files: dict[str, tuple[str, str]]) -> Policy:
    """From the base commit, so that a change cannot loosen its own review."""
    if POLICY_FILE not in files:
        return Policy()
    try:
        text = git.content(repo, files[POLICY_FILE][1])
        return Policy.model_validate(
            tomllib.loads(text.decode("utf-16" if text[:2] in _UTF_16 else "utf-8-sig"))
        )
    except (ValueError, RecursionError) as error:
        raise git.ReviewError(
            f"{POLICY_FILE} in the base commit is not a valid policy; fix it there. {error}"
        ) from None


_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
