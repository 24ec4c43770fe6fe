"""The little that the review needs from git."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel


class ChangedFile(BaseModel):
    path: str
    deleted: bool
    binary: bool
    added: list[int]  # line numbers in the new file
    removed: int
    patch: str


def git(repo: str, *arguments: str, **environment: str) -> str:
    command = ["git", "--literal-pathspecs", "-C", repo, *arguments]
    done = subprocess.run(command, capture_output=True, env=os.environ | environment)
    if done.returncode:
        raise ValueError(
            f"git {arguments[0]} failed in {repo}: {done.stderr.decode(errors='replace').strip()}"
        )
    return os.fsdecode(done.stdout)


def commit(repo: str, ref: str) -> str:
    try:
        return git(repo, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except ValueError as error:
        raise ValueError(f"{ref!r} is not a commit of {repo}. Check repo= and the ref. ({error})") from None


def read(repo: str, at: str, path: str) -> str | None:
    return git(repo, "cat-file", "blob", f"{at}:{path}") if git(repo, "ls-tree", at, "--", path) else None


def changed_files(repo: str, base: str, head: str) -> list[ChangedFile]:
    diff = ("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", base, head)
    fields = iter(git(repo, *diff, "--name-status", "-z").split("\0")[:-1])
    files = []
    for status in fields:
        paths = [next(fields) for _ in range(2 if status[0] in "RC" else 1)]
        # --text, or a change could hide its lines by marking them binary in .gitattributes.
        patch = git(repo, *diff, "--text", "--unified=0", "--inter-hunk-context=0", "--", *paths)
        binary = "\0" in patch
        hunks = (
            [] if binary else re.findall(r"^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", patch, re.MULTILINE)
        )
        added = [int(start) + n for _, start, count in hunks for n in range(int(count or 1))]
        removed = sum(int(count or 1) for count, _, _ in hunks)
        text = "" if binary else readable(patch[:20_000])
        files.append(
            ChangedFile(
                path=readable(paths[-1]),
                deleted=status == "D",
                binary=binary,
                added=added,
                removed=removed,
                patch=text,
            )
        )
    return files


def readable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


@contextmanager
def checkout(repo: str, at: str) -> Iterator[str]:
    """The commit's files in a temporary folder. The repository and its working tree are not touched."""
    with tempfile.TemporaryDirectory() as folder:
        index, tree = os.path.join(folder, "index"), os.path.join(os.path.realpath(folder), "tree")
        os.mkdir(tree)
        git(repo, "read-tree", at, GIT_INDEX_FILE=index)
        git(repo, "--work-tree", tree, "checkout-index", "--all", GIT_INDEX_FILE=index)
        yield tree
