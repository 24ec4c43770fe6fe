"""Run ruff, and any linter that speaks SARIF, on a copy of a commit under the base's settings."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import webencodings

from . import commands, git
from .policy import CANNOT_RUN, ChangedCode, Finding, Linter, Severity
from .settings import use_base_files, use_base_ruff_settings

_LEVELS: dict[str, Severity] = {"error": "blocker", "warning": "warning"}
_INTERPRETER = re.compile(r"(ba|z)?sh|python[\d.]*|node|ruby|perl")


@dataclass
class Linted:
    findings: list[Finding] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """Those that some linter is known to have read."""


def findings_in(tree: str, change: ChangedCode, *, head: bool) -> Linted:
    """It changes the files in `tree`, which must be a copy."""
    for folder, folders, names in os.walk(tree):
        # A link could lead a linter to read, or a setting to overwrite, a file outside the copy.
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink():
                path.unlink()
    found = Linted()
    for linter in change.policy.linters:
        is_its_own = partial(_belongs_to, linter)
        with _from_the_base(tree, change, is_its_own):
            own = _from_sarif(linter, tree, change.policy.timeout_seconds)
        found.findings += own.findings
        read = own.files | {finding.path for finding in own.findings}
        read |= {file.path for file in change.files if any(map(PurePosixPath(file.path).match, linter.files))}
        found.files |= {path for path in read if not is_its_own(PurePosixPath(path))}
    if change.policy.ruff_rules != []:
        old_names = {} if head else _copy_to_new_names(tree, change)
        use_base_ruff_settings(tree, change)
        for finding in _from_ruff(tree, change):
            # A rename must not hide a blocker that the old name's settings had kept quiet.
            passed_over = old_names if finding.severity == "blocker" else old_names.values()
            if finding.path not in passed_over:
                found.findings.append(
                    finding.model_copy(update={"path": old_names.get(finding.path, finding.path)})
                )
        if any(file.deleted != head for file in change.files):
            found.files |= _read_by_ruff(tree, change)
    return found


def _belongs_to(linter: Linter, path: PurePosixPath) -> bool:
    """Whether it is one of the linter's settings, or the script that its command runs."""
    return path == _script_in(linter.command) or any(map(path.match, linter.config))


@cache
def _script_in(command: str) -> PurePosixPath:
    program, *arguments = shlex.split(command)
    if _INTERPRETER.fullmatch(PurePosixPath(program).name):
        program = next((one for one in arguments if not one.startswith("-")), program)
    return PurePosixPath(program)


@contextmanager
def _from_the_base(tree: str, change: ChangedCode, wanted: Callable[[PurePosixPath], bool]) -> Iterator[None]:
    """Afterwards the changed files are back, for the other linters to read."""
    paths = (Path(tree, git.on_disk(file.path)) for file in change.files if wanted(PurePosixPath(file.path)))
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    use_base_files(tree, change, wanted)
    yield
    for path, content in contents.items():
        path.write_bytes(content)


def _copy_to_new_names(tree: str, change: ChangedCode) -> dict[str, str]:
    """In the base. Settings go by name, so a renamed file must get the same ones on both sides. Returns old by new."""
    copied = {}
    for file in change.files:
        new = Path(tree, git.on_disk(file.path))
        if file.old_path and not new.exists():
            with suppress(OSError):
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(Path(tree, git.on_disk(file.old_path)), new)
                copied[file.path] = file.old_path
    return copied


def _ruff(tree: str, change: ChangedCode, *options: str) -> str:
    usual = ["--no-cache", "--no-fix", "--no-fix-only", "--no-respect-gitignore"]
    command = [sys.executable, "-P", "-m", "ruff", "check", *usual, *options, "."]
    done = commands.run(command, tree, change.policy.timeout_seconds)
    if done.code not in (0, 1) or (done.code and not done.output):
        raise git.ReviewError(
            f"ruff could not run: {done.ending().replace(tree, '.')}\nFix ruff's settings or ruff_rules in the base "
            "commit, or install the version of ruff that the project needs."
        )
    return done.output


def _read_by_ruff(tree: str, change: ChangedCode) -> set[str]:
    """Many settings can leave a file out. So each changed one is spoilt for a moment, to see which ruff notices."""
    paths = (Path(tree, git.on_disk(file.path)) for file in change.files if not file.path.endswith(".toml"))
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    for path in contents:
        path.write_bytes(b"(")
    noticed = json.loads(_ruff(tree, change, "--output-format=json", "--select=E9"))
    for path, content in contents.items():
        path.write_bytes(content)
    return {Path(one["filename"]).relative_to(git.readable(tree)).as_posix() for one in noticed}


def _from_ruff(tree: str, change: ChangedCode) -> list[Finding]:
    policy = change.policy
    options = [f"--select={','.join(policy.ruff_rules)}"] if policy.ruff_rules else []
    # Code that cannot run is looked for however few rules the project selects.
    pairs = product(CANNOT_RUN, policy.ruff_blockers)
    always = {longer for shorter, longer in map(sorted, pairs) if longer.startswith(shorter)} - {
        "invalid-syntax"
    }
    options += [f"--extend-select={','.join(sorted(always))}"] if always else []
    output = _ruff(tree, change, "--output-format=json", *options)
    blockers, found = tuple(change.policy.ruff_blockers), []
    for one in json.loads(output):
        rule = one["code"] or "invalid-syntax"
        # "F" covers F401, and does not cover FURB101.
        blocks = any(rule.startswith(code) and not rule[len(code) :][:1].isalpha() for code in blockers)
        found.append(
            Finding(
                path=Path(one["filename"]).relative_to(git.readable(tree)).as_posix(),
                line=(one["location"] or {}).get("row", 1),
                rule=rule,
                message=f"{rule} {one['message']}",
                severity="blocker" if blocks else "warning",
            )
        )
    return found


def _from_sarif(linter: Linter, tree: str, timeout: float) -> Linted:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "findings.sarif")
        done = commands.run(linter.command.replace("{output}", shlex.quote(str(output))), tree, timeout)
        text = webencodings.decode(output.read_bytes(), "utf-8")[0] if output.exists() else done.output
    try:
        runs = json.loads(text.lstrip("\ufeff"))["runs"]
        # Linters exit with 1 when they find something, so only their own word tells that from a crash.
        if done.code is None or not all(
            call["executionSuccessful"] for run in runs for call in run.get("invocations", ())
        ):
            raise ValueError
        return Linted(
            [finding for run in runs for finding in _results(linter.name, run, tree)],
            {_path(one.get("location", {}), run, tree) for run in runs for one in run.get("artifacts") or ()},
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise git.ReviewError(
            f"The linter {linter.name} gave no usable SARIF. Install it, and check its command in the base commit's "
            f"policy. It said: {done.ending(500) or f'nothing, and exited with {done.code}'}"
        ) from None


def _results(name: str, run: dict[str, Any], tree: str) -> Iterator[Finding]:
    rules = run["tool"]["driver"].get("rules") or []
    by_id = {rule["id"]: rule for rule in rules}
    for result in run.get("results") or ():
        if result.get("kind", "fail") in ("pass", "notApplicable"):
            continue
        index = result.get("ruleIndex", -1)
        rule = rules[index] if index >= 0 else by_id.get(result.get("ruleId"), {})
        id, said = result.get("ruleId") or rule.get("id", ""), result["message"]
        text = said.get("text") or said.get("markdown") or rule["messageStrings"][said["id"]]["text"]
        for n, argument in enumerate(said.get("arguments", ())):
            text = text.replace(f"{{{n}}}", argument)
        place = next(iter(result.get("locations") or ()), {}).get("physicalLocation", {})
        level = result.get("level") or rule.get("defaultConfiguration", {}).get("level", "warning")
        yield Finding(
            path=_path(place.get("artifactLocation", {}), run, tree),
            line=max(place.get("region", {}).get("startLine", 1), 1),
            rule=f"{name}/{id}",
            message=f"{name}/{id} {text}".replace(f"{tree}/", ""),
            severity=_LEVELS.get(level, "note"),
        )


def _path(place: dict[str, Any], run: dict[str, Any], tree: str) -> str:
    if "uri" not in place and "index" in place:
        place = run["artifacts"][place["index"]]["location"]
    root = run.get("originalUriBaseIds", {}).get(place.get("uriBaseId"), {}).get("uri", "")
    path = Path(tree, unquote(urlsplit(urljoin(root, place.get("uri", "."))).path))
    return (path.relative_to(tree) if path.is_relative_to(tree) else path).as_posix()
