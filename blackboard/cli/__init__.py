"""The `blackboard` command."""

import io
import json
import sys

import typer

from ..board import AuditError, BlackboardError
from . import _chat, _deciding, _looking, _memory, _new, _past, _running, _serving
from ._shell import in_flags, note

app = typer.Typer(
    help="Run typed agents, and oversee what their memory may do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (_new, _running, _chat, _looking, _past, _deciding, _serving):
    app.add_typer(part.app)
app.add_typer(_memory.app, name="memory")
app.add_typer(_looking.audit_app, name="audit")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="blackboard")
    except BlackboardError as error:
        note(f"error: {in_flags(str(error))}")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "kind": type(error).__name__}))
        sys.exit(1 if isinstance(error, AuditError) else 2)
