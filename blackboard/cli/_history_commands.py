"""Commands that look back at runs."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from ..board import InputError
from ..history import Change
from ..hosting import run_desk
from ..hosting._agents import load_agent
from ._decision_commands import RunId
from ._run_commands import AgentAndRun, conclude, narrate
from ._shell import AgentArgument, AnyScope, Shell, agent_named, command, duration, note, progress

app = typer.Typer()


@command(app, acts=True, model=True)
def rerun(
    shell: Shell,
    names: AgentAndRun,
    from_step: Annotated[
        str | None, typer.Option("--from-step", "--from", help="Default: the step that failed.")
    ] = None,
    repeat_effects: Annotated[
        bool, typer.Option("--repeat-effects", help="Let an effect happen again if it cannot be kept.")
    ] = False,
) -> None:
    """Make a new run, under today's code, that keeps an ended run's earlier results."""
    *references, run_id = names
    loaded = shell.agents(references)
    rt = shell.open(loaded, listeners=[] if shell.as_json else [narrate])
    earlier, by = run_desk.in_charge_of(shell.desk(rt), run_id, "rerun")
    agent = agent_named(loaded, earlier.agent)
    run = rt.rerun(agent, run_id, from_step=from_step, repeat_effects=repeat_effects, by=by)
    conclude(shell, rt, agent, " ".join(references[:1]), run)


@command(app)
def replay(
    shell: Shell,
    names: AgentAndRun,
    without: Annotated[
        list[str] | None, typer.Option(metavar="MEMORY", help="A record to leave out.")
    ] = None,
    recorded: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An action or tool that gives its recorded result."),
    ] = None,
) -> None:
    """Run today's code against a run's recording. Exits 1 unless it goes the same way."""
    *references, run_id = names
    loaded = shell.agents(references)
    rt = shell.open(loaded, with_model=False)
    replayed = rt.replay(
        agent_named(loaded, rt.get_run(run_id).agent), run_id, without=without or (), recorded=recorded or ()
    )
    shell.show(replayed, str(replayed))
    raise typer.Exit(0 if replayed.same else 1)


@command(app)
def export(
    shell: Shell, run_id: RunId, path: Annotated[Path, typer.Argument(help="A new JSON file.")]
) -> None:
    """Write a run to a file that blackboard.testing.assert_replays can run as a test."""
    shell.open().export_run(run_id, path)
    warning = (
        "It holds the run's content: inputs, prompts, replies, results, answers and the memory that it read. "
        "Read it before you share or commit it."
    )
    shell.show({"path": str(path), "notice": warning}, f"Wrote {path}. {warning}")


@command(app)
def backtest(
    shell: Shell,
    reference: AgentArgument,
    scope: AnyScope = None,
    since: Annotated[str | None, typer.Option(help="A date, or an age such as 30d.")] = None,
    fail_on_change: Annotated[
        bool, typer.Option("--fail-on-change", help="Exit 1 if any verdict, value or role would differ.")
    ] = False,
) -> None:
    """Show what today's promotions and guards would have decided otherwise in earlier runs."""
    loaded = load_agent(reference)
    rt = shell.open([loaded], with_model=False)
    found = rt.backtest(loaded.agent, scope=scope, since=_since(since), progress=progress("Runs"))
    if not found.total:
        empty = f"No run of {loaded.agent.name} here has a verdict. Check --db, --scope and --since."
        if fail_on_change:
            raise InputError(empty)
        note(empty)
    different = [*found.changed, *found.altered]
    headings = ["id", "step", "before", "after", "inputs", "reason before", "reason after"]
    shell.table(found, headings, map(_row, different), "No verdict would change.")
    if not shell.as_json:
        altered = f", {len(found.altered):,} with another value or role" if found.altered else ""
        lines = [
            f"Verdicts: {found.total:,} in all, {len(found.changed):,} changed{altered}, {found.skipped:,} skipped."
        ]
        lines += [f"  {n:,} skipped since {reason}" for reason, n in found.skipped_because.items()]
        if found.unenforced:
            lines.append(f"NOT ENFORCED: {len(found.unenforced):,} went ahead that these rules would stop.")
        for one in found.unenforced:
            lines.append(f"  {one.run_id} {one.step}: would be {one.after}: {one.reason_after}")
        shell.show(None, "\n".join(lines))
    raise typer.Exit(1 if fail_on_change and different else 0)


def _since(text: str | None) -> datetime | timedelta | None:
    if text is None:
        return None
    try:
        if text[-1:].isalpha() and text[-1] != "Z":
            return duration(text)
        return datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--since {text!r} is no date or age. Write it like 2030-01-31 or 30d.") from error


def _row(change: Change) -> list[str]:
    inputs = json.dumps(change.inputs, ensure_ascii=False)
    inputs = f"{inputs[:200]}... (--json has all)" if len(inputs) > 200 else inputs
    step = f"{change.step} {change.memory or ''}"
    return [
        change.run_id,
        step,
        change.before,
        change.after,
        inputs,
        change.reason_before,
        change.reason_after,
    ]
