"""The code reviewer on real changes, beside ruff's own findings before and after: make bench-review

The changes are consecutive releases from PyPI, and this repository's latest commits. The two sides may differ, since
ruff's counts by file and rule cannot tell a fixed finding from a moved one. Each difference is printed, to be read.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from examples.code_review import git
from examples.code_review.checks import lint
from examples.code_review.demo import commit
from examples.code_review.policy import ChangedCode, read_change

from .common import table

RELEASES = {
    "requests": ["2.28.2", "2.29.0", "2.30.0", "2.31.0", "2.32.2", "2.32.3"],
    "click": ["8.1.3", "8.1.4", "8.1.7", "8.1.8", "8.2.0", "8.2.1"],
    "rich": ["13.5.0", "13.6.0", "13.7.0", "13.8.0", "13.9.0", "14.0.0"],
}
OWN_COMMITS = 40
_SETTINGS = ("pyproject.toml", "ruff.toml", ".ruff.toml")


def history_of(package: str, repo: Path) -> list[str]:
    for version in RELEASES[package]:
        with tempfile.TemporaryDirectory() as folder:
            only_source = ["--no-deps", "--no-binary", package, "-d", folder]
            command = [sys.executable, "-m", "pip", "download", "-q", *only_source, f"{package}=={version}"]
            subprocess.run(command, check=True, capture_output=True)
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(Path(folder, "out"), filter="data")
            for old in (one for one in repo.iterdir() if one.name != ".git"):
                shutil.rmtree(old) if old.is_dir() else old.unlink()
            shutil.copytree(next(Path(folder, "out").iterdir()), repo, dirs_exist_ok=True)
        commit(repo, {})
    return git.git(str(repo), "rev-list", "--reverse", "HEAD").split()


def by_ruff(change: ChangedCode, at: str) -> Counter:
    """Ruff by itself on that commit, with the base's settings files at the root."""
    base, renamed = git.listing(change.repo, change.base), {file.old_path: file.path for file in change.files}
    with git.checkout(change.repo, at) as tree:
        settings = b""
        for name in _SETTINGS:
            Path(tree, name).unlink(missing_ok=True)
            if name in base:
                Path(tree, name).write_bytes(text := git.content(change.repo, base[name][1]))
                settings += text if name == "pyproject.toml" else b"[tool.ruff]"
        rules = change.policy.ruff_rules or (
            [] if re.search(rb"\[tool\.ruff", settings) else ["E9", "F", "B"]
        )
        command = [
            sys.executable,
            "-P",
            "-m",
            "ruff",
            "check",
            "--no-cache",
            "--no-fix",
            "--output-format=json",
        ]
        done = subprocess.run(
            command + [f"--select={','.join(rules)}"] * bool(rules), cwd=tree, capture_output=True
        )
        found = [
            (Path(one["filename"]).relative_to(tree).as_posix(), one["code"])
            for one in json.loads(done.stdout)
        ]
    return Counter((path if at == change.head else renamed.get(path, path), rule) for path, rule in found)


def compare(name: str, repo: Path, commits: list[str]) -> list[object]:
    total = Counter[str]()
    for base, head in pairwise(commits):
        change = read_change(str(repo), base, head)
        found = [one for one in lint(change) if one.rule not in ("policy", "submodule")]
        silenced = [one for one in found if "cannot silence it" in one.message]
        ours = Counter((one.path, one.rule) for one in found if one not in silenced)
        theirs = by_ruff(change, head) - by_ruff(change, base)
        blockers = [one for one in found if one.severity == "blocker"]
        total.update(files=len(change.files), theirs=theirs.total(), missed=(theirs - ours).total())
        total.update(more=(ours - theirs).total(), silenced=len(silenced), blockers=len(blockers))
        for label, places in (("missed", theirs - ours), ("more", ours - theirs)):
            for (path, rule), n in places.items():
                print(f"{name} {head[:7]}: {label}: {n} of {rule} in {path}")
        for one in blockers:
            print(f"{name} {head[:7]}: blocker: {one.path}:{one.line}: {one.message}")
    columns = ("files", "theirs", "missed", "more", "silenced", "blockers")
    return [name, len(commits) - 1, *(total[column] for column in columns)]


def main() -> None:
    rows, root = [], Path(__file__).parents[1]
    for package in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(package, Path(folder), history_of(package, Path(folder))))
    own = git.git(str(root), "rev-list", "--reverse", "--first-parent", f"-{OWN_COMMITS + 1}", "HEAD").split()
    rows.append(compare("This repository", root, own))
    headings = [
        "Changes",
        "Files changed",
        "New for ruff",
        "Missed",
        "Also reported",
        "Under a new noqa",
        "Blockers",
    ]
    table(["Project", *headings], rows)


if __name__ == "__main__":
    main()
