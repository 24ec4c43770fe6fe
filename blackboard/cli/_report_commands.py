"""Commands that look at an agent or a run, and change nothing."""

import json
import warnings
from typing import Annotated, Any, Literal

import typer

from .._runtime import Runtime, host_of
from ..actions import ActionSpec, Graph, Spec, ToolSpec, dot, graph_of, mermaid
from ..board import AdviceWarning
from ..history import Preview, inventory, state_of
from ..hosting._agents import load_agent
from ..hosting._data import plain
from ..runtime._outcomes import Status
from ..runtime._plans import Route
from ..store import audit
from ._decision_commands import RunId
from ._run_commands import Data, Goal, Settings, describe_result, read_inputs
from ._shell import AgentArgument, AnyScope, Shell, command
from ._step_text import describe_step, steps_named

app = typer.Typer()
audit_app = typer.Typer(help="Check or export the audit chain.", no_args_is_help=True)


@command(app)
def check(shell: Shell, reference: AgentArgument) -> None:
    """Find an agent's mistakes. List each tool's trust, each effect's floor, and what each approval can change."""
    with warnings.catch_warnings(action="ignore", category=AdviceWarning):
        graph = graph_of(load_agent(reference).agent)
    approvals = Preview(graph).approvals() if graph.goals else []
    inputs = [param.fact for param in graph.inputs]
    lines = [f"{graph.name} is sound: {len(graph.specs)} steps. Inputs: {', '.join(inputs) or 'none'}."]
    for one in approvals:
        reach = "can reach an effect" if one["reaches_effect"] else "changes only the plan"
        lines.append(
            f"{one['type']}, from {one['rule']} ({reach}; floor {one['min_authority']}, {one['min_confidence']:g})"
        )
        lines += [f"  {verb}: {', '.join(one[verb]) or 'nothing'}" for verb in ("unlocks", "skips")]
    calls = [_about_a_call(spec) for inner in graph.family for spec in _calls_in(inner)]
    warned = [text for inner in graph.family for text in inner.warnings]
    lines += [*map(_in_a_line, calls), *(f"warning: {text}" for text in warned)]
    report = {
        "agent": graph.name,
        "inputs": inputs,
        "approvals": approvals,
        "calls": calls,
        "warnings": warned,
    }
    shell.show(report, "\n".join(lines))


def _calls_in(graph: Graph) -> list[Spec]:
    """Its tools, its effects, and the actions that read a source."""
    reading = (
        spec for spec in graph.specs.values() if isinstance(spec, ActionSpec) and spec.trust is not None
    )
    return list(dict.fromkeys([*graph.tools, *graph.gated_calls.values(), *reading]))


def _about_a_call(spec: Spec) -> dict[str, Any]:
    trust = getattr(spec, "trust", None)
    if isinstance(spec, ToolSpec) and not spec.inner_steps:
        trust = spec.result_authority
    return {
        "name": spec.name,
        "effect": spec.effect,
        "agent": bool(spec.inner_steps),
        "trust": plain(trust),
        "floor": plain(spec.floor),
        "vouched": spec.has_marks,
        "ask": spec.ask,
    }


def _in_a_line(call: dict[str, Any]) -> str:
    notes = [
        call["agent"]
        and f"it runs an agent{'' if call['trust'] else ', whose result has the sources that it read'}",
        call["trust"] and f"any words that it returns are {call['trust']}",
        call["floor"] and f"its floor is {call['floor']}",
        call["vouched"] and "it has a Vouched argument",
        call["ask"] and f"it asks {call['ask']}",
    ]
    return f"{call['name']}{' (an effect)' * call['effect']}: {'; '.join(filter(None, notes))}"


@command(app)
def plan(
    shell: Shell,
    reference: AgentArgument,
    settings: Settings = None,
    data: Data = None,
    goal: Goal = None,
    why_not: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Say why the plan leaves it out.")
    ] = None,
    assume: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="Show what this approval changes.")
    ] = None,
) -> None:
    """Show the plan without running it. Exits 4 if there is none."""
    agent = load_agent(reference).agent
    preview = Preview(graph_of(agent), *read_inputs(agent, data, settings), goal)
    if why_not:
        shell.show({"why_not": (answer := preview.why_not(why_not))}, answer)
        return
    best = preview.assuming(assume) if assume else preview.hopeful()
    unaided = preview.assuming()
    if assume:
        title = f"With {', '.join(assume)}"
    elif best == unaided:
        title = "Plan"
    else:
        title = "If every promotion passes"
    lines = [_route(title, best)] + [_route("With no approval", unaided)] * (best != unaided)
    report: dict[str, Any] = {"plan": best and best.names, "cost": best and best.cost}
    report["without_approval"] = unaided and unaided.names
    if assume and best:
        before = unaided.names if unaided else []
        report |= {
            "adds": [n for n in best.names if n not in before],
            "skips": [n for n in before if n not in best.names],
        }
        lines += [f"It {verb}: {', '.join(report[verb]) or 'nothing'}" for verb in ("adds", "skips")]
    if best is None:
        report["obstacles"] = preview.obstacles()
        lines.append(report["obstacles"])
    shell.show(report, "\n".join(lines))
    raise typer.Exit(0 if best else 4)


def _route(title: str, route: Route | None) -> str:
    if route:
        return f"{title} (cost {route.cost:g}): {' > '.join(route.names)}"
    return f"{title}: none."


@command(app, json=False)
def graph(
    shell: Shell,
    reference: AgentArgument,
    run: Annotated[str | None, typer.Option(help="Mark the steps that this run took.")] = None,
    format: Literal["mermaid", "dot"] = "mermaid",
) -> None:
    """Draw an agent, or one of its runs."""
    ran = list(state_of(shell.open().get_run(run)).runs) if run else []
    shell.show(None, (mermaid if format == "mermaid" else dot)(graph_of(load_agent(reference).agent), ran))


@command(app, "inventory")
def list_uses(shell: Shell, reference: AgentArgument, scope: AnyScope = None) -> None:
    """List each way in which retained state reaches an agent, and flag force that evidence does not justify."""
    checked = graph_of(load_agent(reference).agent)
    rt = shell.open() if shell.has_database else shell.closing.enter_context(Runtime())
    with host_of(rt).db.read() as tx:
        uses = inventory(tx, checked, scope)
    blocks = [
        "\n".join(f"{name.replace('_', ' '):>14}: {value}" for name, value in vars(use).items() if value)
        for use in uses
    ]
    shell.show(uses, "\n\n".join(blocks) or f"{checked.name} consumes no retained state.")


@command(app)
def runs(shell: Shell, scope: AnyScope = None, status: Status | None = None, limit: int = 50) -> None:
    """List the newest runs."""
    found = shell.open().runs(scope=scope, status=status, limit=limit)
    rows = ((run.id, run.agent, run.scope, run.status.name, f"{run.started:%Y-%m-%d %H:%M}") for run in found)
    shell.table(found, ["id", "agent", "scope", "status", "started (UTC)"], rows, "There are no runs.")


@command(app)
def show(
    shell: Shell,
    id: RunId,
    step_name: Annotated[
        str | None,
        typer.Option("--step", help="Show this step's values, traceback, and model and tool calls."),
    ] = None,
) -> None:
    """Show what a run did, and its result."""
    if step_name:
        steps = steps_named(shell.open(), id, step_name)
        shell.show(steps, "\n\n".join(map(describe_step, steps)))
        return
    run = shell.open().get_run(id)
    lines = [run.explain()] + [describe_result(run)] * (run.status is Status.DONE)
    for step, used in run.usage_by_step.items():
        price = "price unknown" if used.dollars is None else f"${used.dollars:.4f}"
        lines.append(f"{step}: {used.calls} model calls, {used.tokens} tokens, {price}")
    shell.show(
        plain(run) | {"usage_by_step": run.usage_by_step, "explanation": run.explain()}, "\n".join(lines)
    )


@command(app)
def why(shell: Shell, id: RunId) -> None:
    """Show the grants and memories behind each step of a run."""
    answer = shell.open().why(id)
    shell.show(answer, str(answer))


@command(audit_app)
def verify(
    shell: Shell,
    head: Annotated[str | None, typer.Option(help="An earlier head, to find a cut tail.")] = None,
) -> None:
    """Check the chain, and print its head. Exits 1 if it was altered."""
    latest = shell.open().verify(head)
    shell.show({"head": latest}, f"The audit chain is intact. Head: {latest}")


@command(audit_app)
def export(shell: Shell) -> None:
    """Print every event as JSON Lines, or with --json as one list."""
    events = (vars(event) for event in audit.events(host_of(shell.open()).db))
    if shell.as_json:
        shell.show(list(events), "")
    else:
        shell.out.writelines(json.dumps(event) + "\n" for event in events)
