"""Commands with which a person answers and undoes."""

import shlex
from datetime import timedelta
from typing import Annotated

import typer

from .._runtime import Runtime, host_of
from ..board import AlreadyDecided, AuthorityError, InputError, parse_json
from ..gate import Request, scope_of
from ..hosting import inbox, run_desk
from ..store import Reach
from ._shell import AnyScope, DryRun, Reason, Shell, command, duration, note

app = typer.Typer()
_LATEST_TURNS = 4
RequestId = Annotated[str, typer.Argument(metavar="REQUEST")]
RunId = Annotated[str, typer.Argument(metavar="RUN")]
AgentOption = Annotated[
    str | None, typer.Option("--agent", help="The agent to load, if blackboard.toml does not list it.")
]


def describe_request(request: Request) -> str:
    def line(text: str) -> str:
        return " ".join(text.split())

    question = request.question.replace(request.reason, "", 1) if request.sources else request.question
    lines = [f"{request.id}: {request.step} in {request.run_id} ({request.scope}) asks: {line(question)}"]
    if question != request.question:
        lines.append(f"  why: {line(request.reason)}")
    if request.value is not None:
        what = "grants" if request.kind == "promotion" else "arguments"
        lines += [f"  {what}:", *(f"    {one}" for one in request.shown.split("\n"))]
    lines += [f"  they have since written: {text!r}" for text in request.written_since]
    # A long chat must not push the arguments off the screen.
    turns = [one for one in request.memories if one.role and request.kind == "confirm"]
    earlier = {one.id for one in sorted(turns, key=lambda turn: turn.at)[:-_LATEST_TURNS]}
    shown = [one for one in request.memories if one.id not in earlier]
    if earlier:
        lines += [f"  {len(earlier)} earlier turns, which `pending --json` lists"]
    lines += [
        f"  also read: {line(str(source))}"
        for source in request.sources
        if str(source) not in request.question
    ]
    lines += [f"  memory {m.id} ({m.authority.name}): {m.text!r}" for m in shown if m.type]
    said = {
        one.id: one for one in (*request.evidence, *(m for m in shown if not m.type)) if one.id not in earlier
    }
    lines += [
        f"  {', '.join(o.speakers) or 'someone'} ({o.authority.name}) said in {o.source}: {o.text!r}"
        for o in sorted(said.values(), key=lambda one: one.at)
    ]
    lines += [
        f"  disputed by {m.id} ({m.authority.name}, {', '.join(m.speakers) or 'no speaker'}): {m.text!r}"
        for m in request.disputes
    ]
    changes = [
        f"{verb} {', '.join(names)}"
        for verb, names in (("runs", request.adds), ("skips", request.skips))
        if names
    ]
    if changes:
        if request.holds_for:
            lasting = f"in {request.holds_in} for {str(timedelta(seconds=request.holds_for)).removesuffix(', 0:00:00')}"
        else:
            lasting = "for this run"
        lines.append(f"  a yes {' and '.join(changes)}, and holds {lasting}")
    if request.always:
        lines.append(f"  always would also allow: {line(request.always)}")
    if request.quorum > 1:
        lines.append(f"  {len(request.approvals)} of {request.quorum} approvals so far")
    if request.deadline:
        lines.append(f"  it expires at {request.deadline:%Y-%m-%d %H:%M:%S} UTC")
    return "\n".join(lines)


def how_to_answer(shell: Shell, request: Request, agent: str = "") -> str:
    who = f" --role {shlex.quote(request.to)}" if request.to else ""
    if shell.config.principals:
        who = f" --as {shlex.quote(f'<a {request.to}>' if request.to else '<you>')}"
    who += shell.db_option
    typed = f"{shlex.quote(f'<{request.expects} as JSON>')} --agent {shlex.quote(agent or '<its agent>')}"
    if request.kind == "value":
        return f"blackboard send {request.run_id} {typed} --request {request.id}{who}"
    if request.kind == "outcome":
        result = "" if request.expects in ("None", "") else f" --result {typed}"
        return f"blackboard resolve {request.id} --happened{result}{who}  # or --did-not-happen"
    alone = "  # add --once for this run alone" if request.holds_for else ""
    later = "  # add --always for later calls too" if request.always else ""
    return f"blackboard approve {request.id}{who}{alone}{later}"


@command(app)
def pending(shell: Shell, scope: AnyScope = None) -> None:
    """List what runs are waiting for."""
    found = shell.open().pending(scope=scope)
    described = [f"{describe_request(one)}\n  answer with: {how_to_answer(shell, one)}" for one in found]
    shell.show(found, "\n\n".join(described) or "Nothing is pending.")


def _answered(shell: Shell, request: Request) -> None:
    short = f"has {len(request.approvals)} of {request.quorum} approvals"
    if request.replaces:
        short = f"asks about the corrected value in place of {request.replaces}, and {short}"
    next_step = "" if request.kind == "lift" else f". Resume {request.run_id} to go on"
    text = short if request.state == "open" else f"is {request.state}{next_step}"
    shell.show(request, f"{request.id} {text}.")


@command(app, acts=True)
def approve(
    shell: Shell,
    id: RequestId,
    reason: Reason = "",
    value: Annotated[
        str | None, typer.Option(help="The fields to correct, as JSON. The others stay.")
    ] = None,
    agent: AgentOption = None,
    once: Annotated[
        bool, typer.Option("--once", help="For this run alone, where a yes would stand.")
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="For later calls too, if the request offers that.")
    ] = False,
) -> None:
    """Say yes to a request."""
    desk = shell.desk(shell.open(shell.agents([agent]) if value else []))
    corrected = parse_json(value, "--value") if value else None
    _answered(shell, inbox.decide(desk, id, True, reason, corrected, once=once, always=always))


@command(app, acts=True)
def deny(shell: Shell, id: RequestId, reason: Reason = "") -> None:
    """Say no to a request."""
    _answered(shell, inbox.decide(shell.desk(shell.open()), id, False, reason))


@command(app, acts=True)
def resolve(
    shell: Shell,
    id: RequestId,
    happened: Annotated[bool, typer.Option("--happened/--did-not-happen")],
    result: Annotated[str | None, typer.Option(help="What the effect would have returned, as JSON.")] = None,
    retry: Annotated[
        bool, typer.Option(help="If it did not happen: try it again, or look for another route.")
    ] = True,
    reason: Reason = "",
    agent: AgentOption = None,
) -> None:
    """Say what became of an effect whose outcome is unknown."""
    desk = shell.desk(shell.open(shell.agents([agent]) if result else []))
    given = parse_json(result, "--result") if result else None
    _answered(shell, inbox.say_what_happened(desk, id, happened, given, retry, reason))


@command(app, acts=True)
def send(
    shell: Shell,
    id: RunId,
    value: Annotated[str, typer.Argument(metavar="JSON")],
    agent: AgentOption = None,
    request: Annotated[
        str | None, typer.Option(help="The question that this answers. Default: the run's first.")
    ] = None,
) -> None:
    """Deliver the value that a run waits for."""
    desk = shell.desk(shell.open(shell.agents([agent])))
    _answered(shell, inbox.send(desk, id, parse_json(value, "The value"), request))


@command(app, acts=True)
def cancel(shell: Shell, id: RunId, reason: Reason = "") -> None:
    """Stop a run for good."""
    rt = shell.open()
    run_desk.cancel(shell.desk(rt), id, reason)
    run = rt.get_run(id)
    shell.show(run, run.explain())


def _reached(shell: Shell, reach: Reach, verb: str) -> None:
    titles = {
        "stopped": "runs stopped",
        "replanned": "runs that go on without it",
        "finished": "finished runs that relied on it",
        "reviews": "confirmed memories that stay, and wait for a review",
    }
    lines = [
        f"  {titles.get(name, name)} ({len(ids)}): {', '.join(ids[:10])}{' ...' * (len(ids) > 10)}"
        for name, ids in vars(reach).items()
        if ids
    ]
    shell.show(reach, "\n".join([f"{verb}:", *lines]) if lines else f"{verb}: nothing.")


@command(app, acts=True)
def revoke(
    shell: Shell,
    id: Annotated[str | None, typer.Argument(help="An observation, memory or grant.")] = None,
    source: Annotated[str | None, typer.Option(help="Everything from this source instead.")] = None,
    scope: AnyScope = None,
    reason: Reason = "",
    dry_run: DryRun = False,
) -> None:
    """End a record or grant, and all that derives from it."""
    rt = shell.open()
    by = shell.who(scope or (id and scope_of(host_of(rt).db, id)))
    reach = rt.revoke(id, source=source, scope=scope, by=by, reason=reason, dry_run=dry_run)
    _reached(shell, reach, "Would revoke" if dry_run else "Revoked")


@command(app, acts=True)
def erase(
    shell: Shell,
    principal: Annotated[str | None, typer.Argument()] = None,
    record: Annotated[
        str | None, typer.Option(help="Only the memory with this id, and its earlier versions.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Remove what a principal said, and all that derives from it. This cannot be undone."""
    if (principal is None) == (record is None):
        raise InputError("Name either a principal, or one memory with --record.")
    rt = shell.open()
    by = shell.who(record and scope_of(host_of(rt).db, record))
    _reached(
        shell,
        rt.erase(principal, record=record, by=by, dry_run=dry_run),
        "Would erase" if dry_run else "Erased",
    )


@command(app, acts=True)
def prune(shell: Shell, older_than: Annotated[str, typer.Option(help="Such as 90d.")]) -> None:
    """Delete the journals of runs that ended long ago."""
    ids = shell.open().prune(duration(older_than), by=shell.who(None))
    shell.show(ids, f"Pruned {len(ids)} runs.")


def as_whom(request: Request) -> str:
    if request.requester:
        return ""
    return f", as {request.to or 'an owner'}"


def answers_to(request: Request) -> tuple[str, list[str]]:
    """The choices as the terminal shows them, and the words that answer."""
    if request.always:
        return "[y]es, [a]lways, [n]o or [l]ater", ["y", "yes", "a", "always", "n", "no"]
    return "[y]es, [n]o or [l]ater", ["y", "yes", "n", "no"]


def answer_on_the_spot(shell: Shell, rt: Runtime, request: Request, word: str, reason: str = "") -> bool:
    """For a question that was put in the terminal, in the role that it needs. False if the request is still open."""
    desk = shell.desk(rt, claiming=filter(None, [request.to]))
    yes = not word.startswith("n")
    try:
        if request.kind == "outcome":
            inbox.say_what_happened(desk, request.id, yes, None, True, reason)
        else:
            inbox.decide(desk, request.id, yes, reason, always=word.startswith("a"))
    except (AuthorityError, InputError, AlreadyDecided) as error:
        note(str(error))
        return isinstance(error, AlreadyDecided)
    return True
