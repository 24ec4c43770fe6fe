"""`blackboard new`: a first project, written from the files in `starter`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ..board import InputError, printable, validate_label

app = typer.Typer()
_STARTER = Path(__file__).with_name("starter")
_FILES = ("agent.py", "test_agent.py", "blackboard.toml", "README.md", ".gitignore")


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The folder to make. Its last part names the agent.")],
    chat: Annotated[bool, typer.Option("--chat", help="An assistant that chats and learns.")] = False,
) -> None:
    """Write a small agent with its tests and a config. It runs with no API key."""
    folder = Path(validate_label(name, "A project's name")).expanduser()
    try:
        agent_name = validate_label(folder.resolve().name, "A project's name")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{name} exists already, and is not an empty folder. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        for file in _FILES:
            text = _template(file, "chat" if chat else "workflow").read_text("utf-8")
            text = text.replace('"AGENT_NAME"', json.dumps(agent_name, ensure_ascii=False))
            (folder / file).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {name}: {error.strerror}. Choose another folder.") from error
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    print(printable(f"Wrote {', '.join(_FILES)} in {folder}. Next:\n"))
    print(printable(f"  cd {shlex.quote(place)}"))
    print(
        "  blackboard chat agent.py" if chat else "  blackboard run agent.py --set what=taxi --set cents=1800"
    )
    print("  pip install pytest && python -m pytest\n\nREADME.md there shows what to try.")


def _template(file: str, kind: str) -> Path:
    return _STARTER / "gitignore.txt" if file == ".gitignore" else _STARTER / kind / f"{file}.txt"
