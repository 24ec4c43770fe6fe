"""The `blackboard` command."""

import io
import json
import sys

import typer

from ..board import AuditError, BlackboardError
from . import (
    _chat,
    _decision_commands,
    _history_commands,
    _memory_commands,
    _new,
    _report_commands,
    _rule_commands,
    _run_commands,
    _server_commands,
)
from ._shell import in_flags, note

app = typer.Typer(
    help="Run typed agents, and oversee what their memory may do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (
    _new,
    _run_commands,
    _chat,
    _report_commands,
    _history_commands,
    _decision_commands,
    _rule_commands,
    _server_commands,
):
    app.add_typer(part.app)
app.add_typer(_memory_commands.app, name="memory")
app.add_typer(_report_commands.audit_app, name="audit")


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
