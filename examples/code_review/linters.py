"""Run ruff, and any linter that speaks SARIF, on a copy of a commit under the base's settings."""

import json
import os
import shlex
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import webencodings

from . import commands, git
from .policy import ChangedCode, Finding, Linter, Severity

_USUAL_RULES = ["E9", "F", "B"]
_LEVELS: dict[str, Severity] = {"error": "blocker", "warning": "warning"}


def findings_in(tree: str, change: ChangedCode) -> list[Finding]:
    """It changes the files in `tree`, which must be a copy."""
    for folder, folders, names in os.walk(tree):
        # A link could lead a linter to read, or a setting to overwrite, a file outside the copy.
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink():
                path.unlink()
    found = []
    for linter in change.policy.linters:
        _use_base_files(tree, change, lambda path, patterns=linter.config: any(map(path.match, patterns)))
        found += _from_sarif(linter, tree, change.policy.timeout_seconds)
    return found if change.policy.ruff_rules == [] else found + _from_ruff(tree, change)


def _use_base_files(tree: str, change: ChangedCode, wanted: Callable[[PurePosixPath], bool]) -> None:
    for path in [path for path in Path(tree).rglob("*") if path.is_file()]:
        if wanted(PurePosixPath(path.relative_to(tree).as_posix())):
            path.unlink()
    for name, (mode, blob) in git.listing(change.repo, change.base).items():
        if mode not in (git.SUBMODULE, git.LINK) and wanted(PurePosixPath(name)):
            try:
                (path := Path(tree, git.on_disk(name))).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(git.content(change.repo, blob))
            except (FileExistsError, NotADirectoryError):
                # The folder that it applied to has become a file.
                continue
            except IsADirectoryError:
                raise git.ReviewError(
                    f"The change puts a folder where the base has {name}. Rename it."
                ) from None


def _has_ruff_settings(tree: str) -> bool:
    with suppress(OSError, ValueError):
        if "ruff" in tomllib.loads(Path(tree, "pyproject.toml").read_text("utf-8-sig")).get("tool", {}):
            return True
    return any(Path(tree, name).is_file() for name in ("ruff.toml", ".ruff.toml"))


def _from_ruff(tree: str, change: ChangedCode) -> list[Finding]:
    # Any TOML file may be one that the settings extend.
    _use_base_files(tree, change, lambda path: path.suffix == ".toml")
    if not _has_ruff_settings(tree):
        # This also keeps ruff from using the settings of whoever runs the review. It still reads requires-python.
        Path(tree, "ruff.toml").write_text(f"lint.select = {json.dumps(_USUAL_RULES)}")
    options = ["--no-cache", "--no-fix", "--no-fix-only", "--no-respect-gitignore", "--output-format=json"]
    options += [f"--select={','.join(change.policy.ruff_rules)}"] if change.policy.ruff_rules else []
    done = commands.run(
        [sys.executable, "-P", "-m", "ruff", "check", *options, "."], tree, change.policy.timeout_seconds
    )
    if done.code not in (0, 1) or not done.output:
        raise git.ReviewError(
            f"ruff could not run: {done.ending().replace(tree, '.')}\nFix ruff's settings or ruff_rules in the base "
            "commit, or install the version of ruff that the project needs."
        )
    blockers, found = tuple(change.policy.ruff_blockers), []
    for one in json.loads(done.output):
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


def _from_sarif(linter: Linter, tree: str, timeout: float) -> list[Finding]:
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
        return [finding for run in runs for finding in _results(linter.name, run, tree)]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise git.ReviewError(
            f"The linter {linter.name} gave no usable SARIF. Install it, and check its command in the base commit's "
            f"policy. It said: {done.ending(500)}"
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
