"""The review console on the demo's data, with one request waiting: make console

Its data and its token stay in .console between starts. Delete that folder to begin again.
"""

import hashlib
import secrets
import socket
import subprocess
import sys
import webbrowser
from contextlib import chdir, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from threading import Timer

from blackboard import Runtime

from .agent import ReviewRequest, agent
from .demo import SCOPE, story


def prepare(folder: Path) -> str:
    """Write a database and a blackboard.toml. Returns the maintainer's token, which is kept there too."""
    if (kept := folder / "token").exists():
        return kept.read_text()
    if any(folder.iterdir()):
        sys.exit(f"{folder} holds no token, so an earlier start did not finish. Delete it, and start again.")
    (repo := folder / "shop").mkdir()
    with Runtime(folder / "blackboard.db") as rt, redirect_stdout(StringIO()), chdir(folder):
        story(rt, repo)
        rt.run(agent, ReviewRequest(repo=repo.name, base="HEAD~1"), scope=SCOPE)
    token = secrets.token_urlsafe(32)
    (folder / "blackboard.toml").write_text(
        f'[principals.maintainer]\ntoken_sha256 = "{hashlib.sha256(token.encode()).hexdigest()}"\n'
        f'scopes."{SCOPE}" = {{ authority = "owner", roles = ["maintainer"] }}\n'
    )
    kept.touch(0o600)
    kept.write_text(token)
    return token


def free_port(wanted: int = 8400) -> int:
    try:
        probe = socket.create_server(("127.0.0.1", wanted))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])


if __name__ == "__main__":
    (place := Path(".console").resolve()).mkdir(exist_ok=True)
    with suppress(KeyboardInterrupt):
        print(f"Sign in with this token: {prepare(place)}", flush=True)
        port = free_port()
        Timer(3, webbrowser.open, [f"http://127.0.0.1:{port}/"]).start()
        subprocess.run(
            [sys.executable, "-m", "blackboard", "serve", Path(__file__).parent, "--port", str(port)],
            cwd=place,
        )
