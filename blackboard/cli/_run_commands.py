"""Commands that start and continue runs."""

import asyncio
import json
import shlex
import sys
import traceback
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from .._runtime import Runtime, host_of
from ..actions import Agent, graph_of
from ..board import (
    DEFAULT_SCOPE,
    InputError,
    MigrationError,
    decode_text,
    moment,
    parse_json,
    printable,
    read_text,
)
from ..history import Run, state_of
from ..hosting._agents import load_agent
from ..hosting._data import inputs_from, plain
from ..runtime._events import Event, Judged, Planned, RunStarted, StepEnded
from ..runtime._outcomes import Budget, Status
from ._decision_commands import answer_on_the_spot, answers_to, as_whom, describe_request, how_to_answer
from ._shell import AgentArgument, Scope, Shell, agent_named, command, in_flags, note, pairs

app = typer.Typer()
EXIT_CODES = {
    Status.DONE: 0,
    Status.FAILED: 1,
    Status.WAITING: 3,
    Status.STUCK: 4,
    Status.STOPPED: 5,
    Status.RUNNING: 6,
}
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A field of the input.")
]
Data = Annotated[str | None, typer.Option("--input", help="The input as JSON: text, a file, or - for stdin.")]
AgentAndRun = Annotated[
    list[str], typer.Argument(metavar="[AGENT] RUN", help="AGENT may be left to the config.")
]
Goal = Annotated[str | None, typer.Option(help="A goal's name, or the type to make.")]


def read_inputs(
    agent: Agent, data: str | None, settings: list[str] | None
) -> tuple[list[Any], dict[str, Any]]:
    if data == "-":
        data = decode_text(sys.stdin.buffer.read(), "The input")
    elif data is not None and not data.lstrip().startswith(("{", "[")):
        data = read_text(Path(data.removeprefix("@")))
    return inputs_from(
        graph_of(agent), {} if data is None else parse_json(data, "The input"), pairs(settings)
    )


def narrate(event: Event) -> None:
    match event:
        case RunStarted() if event.parent is None:
            note(f"{event.run_id} (if it is interrupted, resume it by this id)")
        case Planned():
            note(
                f"plan: {' > '.join(event.steps[:12])}{' ...' * (len(event.steps) > 12)} (cost {event.cost:g})"
            )
        case Judged():
            note(f"  {event.step}: {event.verdict} {event.memory or ''} {event.reason}".rstrip())
        case StepEnded() if event.outcome != "waiting":
            note(f"  {event.step}: {event.outcome}{f' ({event.detail})' if event.detail else ''}")


@command(app, acts=True, model=True)
def run(
    shell: Shell,
    reference: AgentArgument,
    settings: Settings = None,
    data: Data = None,
    scope: Scope = DEFAULT_SCOPE,
    goal: Goal = None,
    thread: Annotated[str | None, typer.Option(help="The conversation that this run belongs to.")] = None,
    max_steps: int | None = None,
    max_seconds: float = 3600,
    max_tokens: int | None = None,
    max_dollars: float | None = None,
    purge: Annotated[bool, typer.Option("--purge", help="Drop the run's values when it ends.")] = False,
    episode: Annotated[
        bool, typer.Option("--episode", help="Record what the run did as an episode.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Hand the run to Temporal's workers, and print its id.")
    ] = False,
    idempotency_key: Annotated[
        str | None, typer.Option(help="If a run already has this key, carry that one on and start no other.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Sleep until then, such as 2031-05-01T09:00+02:00.")
    ] = None,
) -> None:
    """Run an agent. Exits 0 done, 1 failed, 2 your mistake, 3 waiting, 4 stuck, 5 stopped."""
    loaded = load_agent(reference)
    inputs, named = read_inputs(loaded.agent, data, settings)
    by = shell.who(scope)
    budget = Budget(steps=max_steps, seconds=max_seconds, tokens=max_tokens, dollars=max_dollars)
    options: dict[str, Any] = {"scope": scope, "goal": goal, "by": by, "thread": thread, "named": named}
    options |= {"budget": budget, "purge": purge, "episode": episode}
    later: dict[str, Any] = {"idempotency_key": idempotency_key, "at": None if at is None else _time(at)}
    rt = shell.open([loaded], create=True, listeners=[] if shell.as_json else [narrate])
    if detach:
        from ..integrations.temporal import submit

        run_id = asyncio.run(submit(temporal_address(shell), rt, loaded.agent, *inputs, **options, **later))
        shell.show({"id": run_id}, run_id)
    elif idempotency_key is not None or at is not None:
        began = host_of(rt).db.now()
        run_id = rt.start(loaded.agent, *inputs, **options, **later)
        if rt.get_run(run_id).started < moment(began):
            note(f"{run_id} has that key already, so these inputs were not used.")
        conclude(shell, rt, loaded.agent, reference, rt.resume(loaded.agent, run_id))
    else:
        conclude(shell, rt, loaded.agent, reference, rt.run(loaded.agent, *inputs, **options))


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--at {text!r} is not a time. Write one such as 2031-05-01T09:00+02:00.") from None


def temporal_address(shell: Shell) -> str:
    if not shell.config.temporal:
        raise InputError(
            'No Temporal server is configured. Add temporal = "127.0.0.1:7233" to blackboard.toml.'
        )
    return shell.config.temporal


@command(app, acts=True, model=True)
def resume(
    shell: Shell,
    names: AgentAndRun,
    max_steps: int | None = None,
    max_seconds: float | None = None,
    max_tokens: int | None = None,
    max_dollars: float | None = None,
) -> None:
    """Carry on a run that waited or crashed. With a larger --max-... limit, also one that its budget stopped."""
    *references, run_id = names
    loaded = shell.agents(references)
    rt = shell.open(loaded, listeners=[] if shell.as_json else [narrate])
    agent = agent_named(loaded, (stored := rt.get_run(run_id)).agent)
    given = {"steps": max_steps, "seconds": max_seconds, "tokens": max_tokens, "dollars": max_dollars}
    changed = {name: limit for name, limit in given.items() if limit is not None}
    limits: dict[str, Any] = {**state_of(stored).start.budget, **changed}
    conclude(
        shell,
        rt,
        agent,
        " ".join(references[:1]),
        rt.resume(agent, run_id, budget=Budget(**limits) if changed else None),
    )


def conclude(shell: Shell, rt: Runtime, agent: Agent, reference: str, run: Run) -> None:
    on_terminal = sys.stdin.isatty() and sys.stderr.isatty() and not shell.as_json
    while on_terminal and run.status is Status.WAITING and _decided_here(shell, rt, run):
        run = rt.resume(agent, run.id)
    requests = rt.pending(run_id=run.id)
    lines = [describe_result(run)]
    if run.error and (frames := traceback.extract_tb(run.error.__traceback__)):
        package = str(Path(__file__).parents[1])
        own = [frame for frame in frames if not frame.filename.startswith(package)]
        lines += [f"Raised at {frame.filename}:{frame.lineno}, in {frame.name}" for frame in own[:1]]
    if requests:
        lines += [describe_request(requests[0]), "Next:", f"  {how_to_answer(shell, requests[0], reference)}"]
        lines.append(
            f"  blackboard resume {shlex.join(filter(None, [reference, run.id]))}{shell.run_options}"
        )
    elif run.wakes_at:
        lines += [
            "A keeper wakes it then:",
            f"  {shlex.join(filter(None, ['blackboard', 'worker', reference]))}{shell.run_options}",
        ]
    shell.show(plain(run) | {"pending": requests}, "\n".join(lines))
    raise typer.Exit(EXIT_CODES[run.status])


def describe_result(run: Run) -> str:
    if run.status is not Status.DONE:
        return in_flags(run.explain())
    if any(entry.value is None for entry in state_of(run).result):
        return f"{run.id} is DONE. Its result was erased or purged."
    try:
        own_text = "__str__" in vars(type(run.result))
    except MigrationError:
        own_text = False
    result = str(run.result) if own_text else json.dumps(plain(run)["result"], indent=2, ensure_ascii=False)
    return f"{result}\n{run.id} is DONE."


def _decided_here(shell: Shell, rt: Runtime, run: Run) -> bool:
    request = next((one for one in rt.pending(run_id=run.id) if one.kind in ("promotion", "confirm")), None)
    if request is None or request.quorum > 1:
        return False
    note(describe_request(request))
    choices, words = answers_to(request)
    question = printable(f"Decide now{as_whom(request)}? {choices}")
    answer = typer.prompt(question, default="l", err=True).strip().lower()
    if answer not in words:
        return False
    return answer_on_the_spot(shell, rt, request, answer)
