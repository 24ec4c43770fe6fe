"""The repository's policy, and the change that is reviewed under it."""

import re
import shlex
import tomllib
from pathlib import PurePosixPath
from typing import Annotated, Literal

import webencodings
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from . import git

POLICY_FILE = ".code-review.toml"
PYTEST = "python -m pytest -q"
Severity = Literal["blocker", "warning", "note"]
SEVERITIES: list[Severity] = ["blocker", "warning", "note"]
# Code that cannot run as it is written: bad syntax, undefined names, misplaced statements and broken formats.
CANNOT_RUN = ["invalid-syntax", "E9", "F404", "F407", "F501", "F507", "F521", "F524", "F70", "F82"]


def _command(text: str) -> str:
    words = shlex.split(text)
    if not words:
        raise ValueError("a command cannot be empty")
    if operators := {"&&", "||", "|", ">", ">>", "<", "2>&1"} & set(shlex.split(text, posix=False)):
        raise ValueError(
            f"there is no shell to read {min(operators)}: list each command, or write sh -c '...'"
        )
    return text


def _rule(text: str) -> str:
    if not re.fullmatch(r"invalid-syntax|[A-Z]+\d*", text):
        raise ValueError(f"{text!r} is no rule of ruff's: write a code such as F821, or the start of one")
    return text


Command = Annotated[str, AfterValidator(_command)]


class Linter(BaseModel):
    """Its command prints SARIF, or writes it to the file `{output}`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    command: Command
    config: list[str] = []  # patterns for its settings, which are taken from the base
    files: list[str] = []  # patterns for the files that it checks


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ruff_rules: list[str] | None = None
    ruff_blockers: list[Annotated[str, AfterValidator(_rule)]] = CANNOT_RUN
    linters: list[Linter] = []
    unit_tests: list[Command] = []
    integration_tests: list[Command] = []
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
    changed = git.changed_files(repo, start, end)
    policy, guessed = _policy(repo, files, [file.path for file in changed]), False
    if not {"unit_tests", "integration_tests"} & policy.model_fields_set:
        guessed = any(
            PurePosixPath(name).match(like) for name in files for like in ("test_*.py", "*_test.py")
        )
        policy.unit_tests = [PYTEST] if guessed else []
    return ChangedCode(
        repo=repo,
        head=end,
        base=base,
        fork_point=start,
        files=changed,
        policy=policy,
        tests_are_guessed=guessed,
    )


def _policy(repo: str, files: dict[str, tuple[str, str]], changed: list[str]) -> Policy:
    """From the base commit, so that a change cannot loosen its own review."""
    try:
        return policy_in(repo, files)
    except git.ReviewError as error:
        # The repair must be able to pass. It holds no code, so there is nothing that the defaults could let through.
        if changed == [POLICY_FILE]:
            return Policy()
        raise git.ReviewError(
            f"{POLICY_FILE} in the base commit is not a valid policy; fix it there, in a change of its own. {error}"
        ) from None


def policy_in(repo: str, files: dict[str, tuple[str, str]]) -> Policy:
    """The policy among a commit's files. A `ReviewError` says what is wrong with it."""
    if POLICY_FILE not in files:
        return Policy()
    try:
        text = git.content(repo, files[POLICY_FILE][1])
        return Policy.model_validate(tomllib.loads(webencodings.decode(text, "utf-8", "strict")[0]))
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise git.ReviewError(f"{problems}. Its keys are {', '.join(Policy.model_fields)}.") from None
    except (ValueError, RecursionError) as error:
        raise git.ReviewError(str(error)) from None
