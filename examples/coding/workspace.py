"""A real folder: its files, and the commands that run in it."""

import difflib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HIDDEN = {".git", ".venv", "__pycache__", ".pytest_cache", "node_modules"}


@dataclass(frozen=True)
class Workspace:
    root: Path
    test_command: tuple[str, ...] = ("python", "-m", "pytest", "-q")
    other_commands: tuple[tuple[str, ...], ...] = (("git", "status"), ("git", "diff"))
    """Those that may also run without asking, each with exactly these arguments."""

    def resolve(self, path: str) -> Path:
        """Where a path really leads, after `..` and symbolic links. Raises `ValueError` if that is outside."""
        root = self.root.resolve()
        real = (root / path).resolve()
        if not real.is_relative_to(root):
            raise ValueError(f"{path} is outside the project")
        return real

    def is_linked(self, path: str) -> bool:
        """Whether a symbolic link makes it lead somewhere other than where it seems to."""
        return self.resolve(path) != Path(os.path.normpath(self.root.resolve() / path))

    def is_within(self, path: str, folder: str) -> bool:
        """Case is ignored, since many file systems ignore it."""
        inner, outer = (Path(str((self.root / one).resolve()).casefold()) for one in (path, folder))
        return inner.is_relative_to(outer)

    def files(self) -> list[str]:
        found = []
        for folder, inner, names in os.walk(self.root):
            inner[:] = set(inner) - HIDDEN
            found += [Path(folder, name).relative_to(self.root).as_posix() for name in names]
        return sorted(found)

    def read(self, path: str) -> str:
        # As bytes, so that an edit keeps the file's line endings.
        return self.resolve(path).read_bytes().decode()

    def edited(self, path: str, old: str, new: str) -> tuple[str, str]:
        """The file's text before and after. Nothing is written."""
        before = self.read(path) if self.resolve(path).exists() else ""
        if (old or before) and (not old or before.count(old) != 1):
            raise ValueError(f"`old` must occur exactly once in {path}. Read the file, and quote more of it")
        return before, before.replace(old, new) if old else new

    def write(self, path: str, text: str) -> None:
        self.resolve(path).parent.mkdir(parents=True, exist_ok=True)
        self.resolve(path).write_bytes(text.encode())

    def run(self, command: list[str] | tuple[str, ...]) -> tuple[int, str]:
        """With no shell, and this Python's tools first on the path. Returns the exit code and the output."""
        search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        # Cached bytecode can outlive an edit that is made within the same second.
        environment = os.environ | {"PATH": search, "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            done = subprocess.run(
                command,
                cwd=self.root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=600,
            )
        except subprocess.TimeoutExpired:
            return 124, "It was stopped after 600 seconds."
        return done.returncode, done.stdout.decode(errors="replace")


def diff(path: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"a/{path}", f"b/{path}", lineterm=""
    )
    return "\n".join(lines)
