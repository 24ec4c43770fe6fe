"""The repository's policy, and the tools that it calls for."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from . import git

POLICY_FILE = ".code-review.toml"


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ruff_rules: list[str] = ["E9", "F", "B"]
    unit_tests: list[str] = []
    integration_tests: list[str] = []
    timeout_seconds: float = 600


class Finding(BaseModel):
    path: str
    line: int
    message: str


def read_policy(repo: str, base: str) -> Policy:
    """From the base commit, so that a change cannot loosen its own review."""
    text = git.read(repo, base, POLICY_FILE)
    if text is None:
        names = git.git(repo, "ls-tree", "-r", "-z", "--name-only", base).split("\0")
        has_tests = any(
            Path(name).match("test_*.py") or Path(name).match("*_test.py") for name in names if name
        )
        return Policy(unit_tests=["python -m pytest -q"] if has_tests else [])
    try:
        return Policy.model_validate(tomllib.loads(text.lstrip("\ufeff")))
    except ValueError as error:
        raise ValueError(
            f"{POLICY_FILE} in the base commit is not a valid policy; fix it there. {error}"
        ) from None


def lint(tree: str, files: list[git.ChangedFile], policy: Policy) -> list[Finding]:
    """Ruff's findings on the changed lines. The change's own ruff settings and noqa comments are ignored."""
    changed = {
        file.path: set(file.added) for file in files if file.path.endswith((".py", ".pyi")) and file.added
    }
    paths = [path for path in changed if Path(tree, path).is_file() and not Path(tree, path).is_symlink()]
    if not paths or not policy.ruff_rules:
        return []
    options = [
        "--isolated",
        "--ignore-noqa",
        "--no-cache",
        "--output-format=json",
        f"--select={','.join(policy.ruff_rules)}",
    ]
    command = [sys.executable, "-P", "-m", "ruff", "check", *options, "--", *paths]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if done.returncode > 1 or not done.stdout:
        raise ValueError(f"ruff could not run; install it and check ruff_rules: {done.stderr.strip()}")
    findings = []
    for found in json.loads(done.stdout):
        path, line = Path(found["filename"]).relative_to(tree).as_posix(), found["location"]["row"]
        # A syntax error can be reported far from the line that caused it.
        if line in changed[path] or found["code"] in (None, "invalid-syntax"):
            findings.append(Finding(path=path, line=line, message=f"{found['code']} {found['message']}"))
    return findings


def failure_of(command: str, tree: str, timeout: float) -> str | None:
    """Run one of the policy's commands, with no shell. None if it passes."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    try:
        done = subprocess.run(
            shlex.split(command),
            cwd=tree,
            env=os.environ | {"PATH": path},
            timeout=timeout,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired) as error:
        return f"{command}: {error}"
    output = (done.stdout + done.stderr).decode(errors="replace").strip()[-1500:]
    return f"{command} exited with {done.returncode}:\n{output}" if done.returncode else None
