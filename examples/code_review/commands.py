"""Run the policy's commands: with no shell, a time limit, and none of the job's own secrets or control files."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_WITHHELD = ("GITHUB_", "ACTIONS_", "BLACKBOARD_DB", "ANTHROPIC_", "OPENAI_", "RUFF_")


@dataclass(frozen=True)
class Done:
    """`code` is None if it could not start or did not end, and `errors` then says which."""

    code: int | None
    output: str
    errors: str

    def ending(self, most: int = 1500) -> str:
        text = f"{self.output}{self.errors}".strip()
        return (
            f"({len(text) - most:,} earlier characters left out)\n{text[-most:]}"
            if len(text) > most
            else text
        )


def run(command: str | list[str], folder: str, timeout: float, **more: str) -> Done:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # Files rather than pipes, which a process that the command leaves behind would hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                shlex.split(command) if isinstance(command, str) else command,
                cwd=folder,
                env=environment | more,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except (OSError, ValueError, IndexError) as error:
            return Done(None, "", f"It could not start: {error}")
        code, late = None, ""
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            late = f"\nIt was stopped after {timeout:g} seconds. Raise timeout_seconds if it needs more."
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        return Done(
            code, output.read().decode(errors="replace"), errors.read().decode(errors="replace") + late
        )
