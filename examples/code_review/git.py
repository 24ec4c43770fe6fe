"""What the review needs from git. It never changes the repository's branches, index or working tree."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

SUBMODULE, LINK = "160000", "120000"
_DIFF = ("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_LONGEST_KEPT_PATCH = 20_000


class ReviewError(ValueError):
    """The review cannot be made. The message says what to do."""


class ChangedFile(BaseModel):
    path: str
    deleted: bool
    binary: bool
    added: list[int]  # line numbers in the new file
    removed: int
    patch: str  # empty if it is long: `patch_of` reads it again
    old_path: str | None = None
    submodule: bool = False
    hunks: list[tuple[int, int, int, int]] = []  # the first line and the length, before and after


def git(repo: str, *arguments: str, **environment: str) -> str:
    command = ["git", "--literal-pathspecs", "-c", "core.quotePath=false", "-C", repo, *arguments]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | {"LC_ALL": "C"} | environment,
        )
    except FileNotFoundError:
        raise ReviewError("git is not installed. Install it, and run this again.") from None
    if done.returncode:
        raise ReviewError(f"git failed in {repo}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def attempt(repo: str, *arguments: str) -> str | None:
    try:
        return git(repo, *arguments).strip()
    except ReviewError:
        return None


def top_folder(path: str) -> str:
    try:
        return git(path, "rev-parse", "--show-toplevel").rstrip("\n")
    except ReviewError as error:
        raise ReviewError(f"Run this in a git repository, or name one. ({error})") from None


def _find(repo: str, ref: str) -> str | None:
    return attempt(repo, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def _is_shallow(repo: str) -> bool:
    return attempt(repo, "rev-parse", "--is-shallow-repository") == "true"


def empty_tree(repo: str) -> str:
    return git(repo, "hash-object", "-w", "-t", "tree", os.devnull).strip()


def commit(repo: str, ref: str) -> str:
    """Before the first commit there is nothing, so that is the empty tree."""
    if found := _find(repo, ref):
        return found
    if _is_shallow(repo):
        raise ReviewError(f"{ref!r} is not a commit of this shallow clone. {_FETCH}")
    child = re.fullmatch(r"(.+?)(?:~1?|\^1?)", ref)
    if (child and _find(repo, child[1])) or (ref == "HEAD" and not _find(repo, "HEAD")):
        return empty_tree(repo)
    raise ReviewError(f"{ref!r} is not a commit of {repo}. Check the repository and the ref, or fetch it.")


_FETCH = (
    "Fetch the history with `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or in GitHub "
    "Actions give the checkout `fetch-depth: 0`."
)


def default_branch(repo: str) -> str:
    """The one that a change would be merged into."""
    target = os.environ.get("GITHUB_BASE_REF")
    remote = attempt(repo, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    usual = [name for name in ("main", "master", attempt(repo, "config", "init.defaultBranch")) if name]
    names = [f"origin/{target}"] if target else [remote, *(f"origin/{name}" for name in usual), *usual]
    if found := next((name for name in names if name and _find(repo, name)), None):
        return found
    if _is_shallow(repo):
        raise ReviewError(f"This shallow clone does not have the default branch. {_FETCH}")
    if len(git(repo, "for-each-ref", "refs/heads", "refs/remotes").splitlines()) > 1:
        raise ReviewError(
            "Cannot tell which branch is the default. Name it with --base, and fetch it if need be."
        )
    return "HEAD"


def fork_point(repo: str, base: str, head: str) -> str:
    if empty_tree(repo) in (base, head):
        return empty_tree(repo)
    if found := attempt(repo, "merge-base", base, head):
        return found
    if _is_shallow(repo):
        raise ReviewError(f"This shallow clone does not go back to where the change left its base. {_FETCH}")
    raise ReviewError("The change and its base have no commit in common. Name another base.")


def working_tree(repo: str) -> str:
    """A tree with the files as they are on disk, untracked ones too, and ignored ones not."""
    with tempfile.TemporaryDirectory() as folder:
        index, own = (
            Path(folder, "index"),
            Path(repo, git(repo, "rev-parse", "--git-path", "index").rstrip("\n")),
        )
        if own.exists():
            # With its times, by which git tells that a file was changed in the same instant.
            shutil.copy2(own, index)
        git(repo, "add", "--all", GIT_INDEX_FILE=str(index))
        return git(repo, "write-tree", GIT_INDEX_FILE=str(index)).strip()


def listing(repo: str, at: str) -> dict[str, tuple[str, str]]:
    """By path, each entry's mode and object."""
    entries = (line.split("\t", 1) for line in git(repo, "ls-tree", "-r", "-z", at).split("\0") if line)
    return {readable(path): (about.split()[0], about.split()[2]) for about, path in entries}


def content(repo: str, blob: str) -> bytes:
    return os.fsencode(git(repo, "cat-file", "blob", blob))


def changed_files(repo: str, base: str, head: str) -> list[ChangedFile]:
    fields = iter(git(repo, *_DIFF, "--raw", "-z", base, head).split("\0")[:-1])
    files = []
    for about in fields:
        old_mode, new_mode, _, _, status = about.lstrip(":").split()
        paths = [next(fields) for _ in range(2 if status[0] in "RC" else 1)]
        patch = _patch(repo, base, head, paths, 0)
        binary, submodule = "\0" in patch, SUBMODULE in (old_mode, new_mode)
        found = [] if binary or submodule else _HUNK.findall(patch)
        hunks = [(int(old), int(gone or 1), int(new), int(come or 1)) for old, gone, new, come in found]
        files.append(
            ChangedFile(
                path=readable(paths[-1]),
                old_path=readable(paths[0]) if paths[1:] else None,
                deleted=status == "D",
                binary=binary,
                submodule=submodule,
                added=[start + n for _, _, start, count in hunks for n in range(count)],
                removed=sum(hunk[1] for hunk in hunks),
                hunks=hunks,
                patch=_patch(repo, base, head, paths, 3)
                if hunks and len(patch) < _LONGEST_KEPT_PATCH
                else "",
            )
        )
    return files


def patch_of(repo: str, base: str, head: str, file: ChangedFile) -> str:
    return file.patch or _patch(
        repo, base, head, [on_disk(path) for path in (file.old_path, file.path) if path], 3
    )


def _patch(repo: str, base: str, head: str, paths: list[str], context: int) -> str:
    # --text, or a change could hide its lines by marking them binary in .gitattributes.
    options = ("--text", f"--unified={context}", "--inter-hunk-context=0", "--submodule=short")
    return readable(git(repo, *_DIFF, *options, base, head, "--", *paths))


def readable(text: str) -> str:
    """Git's bytes as UTF-8, whatever the locale."""
    return os.fsencode(text).decode(errors="replace")


def on_disk(path: str) -> str:
    return os.fsdecode(path.encode())


@contextmanager
def checkout(repo: str, at: str, *, submodules: bool = False) -> Iterator[str]:
    """A commit's files in a temporary folder. Submodules come from this clone's own copies."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _write_out(repo, at, tree := Path(os.path.realpath(folder), "tree"), submodules)
        yield str(tree)


def _write_out(repo: str, at: str, tree: Path, submodules: bool) -> None:
    tree.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")
        git(repo, "-c", "core.sparseCheckout=false", "read-tree", at, GIT_INDEX_FILE=index)
        git(repo, "--work-tree", str(tree), "checkout-index", "--all", GIT_INDEX_FILE=index)
    for path, commit in submodules_in(repo, at).items() if submodules else ():
        if has_submodule(repo, path, commit):
            _write_out(os.path.join(repo, on_disk(path)), commit, tree / on_disk(path), submodules)


def submodules_in(repo: str, at: str) -> dict[str, str]:
    """By path, the commit of each."""
    return {path: commit for path, (mode, commit) in listing(repo, at).items() if mode == SUBMODULE}


def has_submodule(repo: str, path: str, commit: str) -> bool:
    inner = Path(repo, on_disk(path))
    return (inner / ".git").exists() and _find(str(inner), commit) is not None
