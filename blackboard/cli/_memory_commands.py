"""`blackboard memory ...`"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..actions import graph_of
from ..board import (
    DEFAULT_SCOPE,
    Authority,
    InputError,
    MigrationError,
    NotFound,
    Principal,
    Record,
    Remembered,
    parse_json,
    render,
    resolve,
    validated,
)
from ..hosting import memory_desk
from ..hosting._data import plain
from ..memory._claims import Claim
from ..memory._inheritance import Receipt
from ._decision_commands import AgentOption
from ._shell import AnyScope, Level, Reason, Scope, Shell, command, duration, pairs, progress

app = typer.Typer(help="Write, search and manage memory.", no_args_is_help=True)
Kind = Annotated[str | None, typer.Option("--type", help="A Remembered class's name, or Observation.")]


def _records(shell: Shell, found: Sequence[Record], empty: str = "No records.") -> None:
    rows = (
        (
            r.id,
            r.type or "Observation",
            r.scope,
            r.authority.name,
            r.state,
            ", ".join(r.speakers),
            r.text[:200],
        )
        for r in found
    )
    shell.table(found, ["id", "type", "scope", "authority", "state", "speakers", "text"], rows, empty)


def _class(shell: Shell, name: str, agent: str | None) -> type[Remembered]:
    known = {key: cls for one in shell.agents([agent]) for key, cls in graph_of(one.agent).classes.items()}
    try:
        return resolve(name, Remembered, known=known)
    except MigrationError as error:
        raise InputError(
            f"There is no Remembered class {name!r}, or there are several. Name the agent that defines it with --agent."
        ) from error


@command(app, acts=True)
def add(
    shell: Shell,
    text: str,
    kind: Kind = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A field of the memory.")
    ] = None,
    agent: AgentOption = None,
    scope: Scope = DEFAULT_SCOPE,
    source: str = "command line",
    key: str | None = None,
    subject: str | None = None,
    confidence: float = 1.0,
    importance: float = 0.5,
    ttl: Annotated[str | None, typer.Option(help="Such as 30d.")] = None,
) -> None:
    """Observe what someone said. With --type, also remember it as that class."""
    fields: dict[str, Any] = {
        k: parse_json(v, k) if v.startswith(("[", "{")) else v for k, v in pairs(settings).items()
    }
    value = None
    if kind and kind != "Observation":
        cls = _class(shell, kind, agent)
        if unknown := sorted(fields.keys() - cls.model_fields.keys()):
            raise InputError(f"{kind} has no field {unknown[0]!r}. It has: {', '.join(cls.model_fields)}.")
        value = validated(cls, {"statement": text, **fields}, from_text=True)
        Claim(value, (), scope, key, confidence, ttl and duration(ttl), subject, importance)
    elif fields or key or ttl or confidence != 1:
        raise InputError("--set, --key, --ttl and --confidence describe a memory. Add --type.")
    memory = shell.open(create=True).memory
    record = memory.observe(
        text, by=shell.who(scope), source=source, scope=scope, subject=subject, importance=importance
    )
    if value:
        lasting = duration(ttl) if ttl else None
        record = memory.remember(
            value,
            evidence=[record],
            key=key,
            confidence=confidence,
            ttl=lasting,
            subject=subject,
            importance=importance,
        )
    shell.show(record, f"{record.id} ({record.authority.name}, {record.state}) in {record.scope}")


@command(app, "list")
def list_records(
    shell: Shell,
    scope: AnyScope = None,
    kind: Kind = None,
    everything: Annotated[bool, typer.Option("--all", help="Include what has ended.")] = False,
) -> None:
    """List records, oldest first."""
    found = [
        one
        for one in shell.open().memory.everything(scope=scope)
        if kind in (None, one.type or "Observation")
    ]
    _records(shell, [one for one in found if everything or one.state in ("live", "contested", "held")])


@command(app)
def search(
    shell: Shell,
    query: str,
    scope: Scope = DEFAULT_SCOPE,
    limit: int = 10,
    kind: Kind = None,
    subject: str | None = None,
    speaker: str | None = None,
    source: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    as_of: datetime | None = None,
    min_authority: Level = "untrusted",
    asker: Annotated[str | None, typer.Option(help='The speaker whom "I" and "my" mean.')] = None,
    tokens: Annotated[int | None, typer.Option(help="Print as prompt text, within this many tokens.")] = None,
) -> None:
    """Search what a scope can see, best first."""
    filters: dict[str, Any] = {
        "type": kind,
        "subject": subject,
        "speaker": speaker,
        "source": source,
        "since": since,
    }
    filters |= {"until": until, "as_of": as_of, "min_authority": Authority[min_authority.upper()]}
    found = shell.open().memory.search(
        query, scope=scope, limit=limit, asker=Principal(asker) if asker else None, **filters
    )
    if tokens:
        shell.show(found, render(found, tokens=tokens))
    else:
        (_records(shell, found, f"No {kind or 'record'} matches."))


@command(app)
def grep(shell: Shell, text: str, scope: Scope = DEFAULT_SCOPE, limit: int = 100) -> None:
    """Find records that hold exactly this text."""
    _records(shell, shell.open().memory.grep(text, scope=scope, limit=limit))


@command(app)
def get(shell: Shell, path: Annotated[str, typer.Argument(help="An id, or scope/Type/key.")]) -> None:
    """Show one record in full."""
    memory = shell.open().memory
    record = memory.get(path, scope=path.rsplit("/", 2)[0]) if "/" in path else memory.record(path)
    if record is None:
        raise NotFound(f"There is no live record at {path!r}. List memory to find its path.")
    shell.show(
        record, "\n".join(f"{name}: {value}" for name, value in plain(record).items() if value is not None)
    )


@command(app)
def pending(shell: Shell, scope: AnyScope = None) -> None:
    """List the memories that are held or need a review. Confirm or revoke each."""
    found = shell.open().memory.pending(scope=scope)
    rows = (
        (r.id, r.scope, r.authority.name, r.text[:200], r.review or "the write filter holds it")
        for r in found
    )
    shell.table(
        found, ["id", "scope", "authority", "text", "why"], rows, "No memory is waiting for a person."
    )


@command(app, acts=True)
def confirm(shell: Shell, id: str) -> None:
    """Vouch for a memory, release one that is held, or settle its review."""
    confirmed, _ = memory_desk.confirm(shell.desk(shell.open()), id)
    _records(shell, [confirmed])


@command(app, model=True)
def extract(
    shell: Shell, id: str, kind: Annotated[str, typer.Option("--type")], agent: AgentOption = None
) -> None:
    """Have a model propose memories from an observation."""
    _records(shell, shell.open().memory.extract(id, _class(shell, kind, agent)))


@command(app, acts=True)
def say(
    shell: Shell,
    thread: str,
    text: str,
    scope: Scope = DEFAULT_SCOPE,
    turn: Literal["user", "assistant", "tool"] = "user",
) -> None:
    """Add a turn to a conversation."""
    _records(
        shell, [shell.open(create=True).memory.say(thread, text, by=shell.who(scope), scope=scope, role=turn)]
    )


@command(app, "thread")
def show_thread(shell: Shell, thread: str, scope: Scope = DEFAULT_SCOPE, limit: int = 20) -> None:
    """Show a conversation's last turns."""
    _records(shell, shell.open().memory.thread(thread, scope=scope, limit=limit))


@command(app)
def profile(shell: Shell, scope: Scope = DEFAULT_SCOPE) -> None:
    """Show the preferences in force in a scope."""
    found = shell.open().memory.profile(scope=scope)
    rows = ((key, one.value, one.provenance.scope) for key, one in found.items())
    shell.table(found, ["key", "value", "set in"], rows, "No preferences.")


@command(app, model=True)
def summarize(shell: Shell, ids: list[str], key: str | None = None) -> None:
    """Have a model write a summary that cites these records."""
    _records(shell, [shell.open().memory.summarize(ids, key=key)])


@command(app, model=True)
def regenerate(shell: Shell, id: str) -> None:
    """Write a stale summary again."""
    _records(shell, [shell.open().memory.regenerate(id)])


@command(app, acts=True)
def forget(shell: Shell, scope: Scope = DEFAULT_SCOPE, below: float = 0.05) -> None:
    """Expire the records that have faded."""
    ids = shell.open().memory.forget(scope=scope, by=shell.who(scope), below=below)
    shell.show(ids, f"Forgot {len(ids)} records.")


@command(app)
def embed(shell: Shell, scope: AnyScope = None) -> None:
    """Make the vectors that records lack, with the embedder in blackboard.toml. It can be stopped and run again."""
    n = shell.open().memory.embed(scope=scope, progress=progress("Embedding"))
    shell.show({"records": n}, f"Embedded {n:,} records.")


@command(app, "import", acts=True)
def load(shell: Shell, path: Path, scope: Scope = DEFAULT_SCOPE, agent: AgentOption = None) -> None:
    """Import notes, a folder of them, JSON or CSV on your own authority. Run it again to take in what has changed."""
    shell.agents([agent])
    found = shell.open(create=True).memory.load(
        path, by=shell.who(scope), scope=scope, progress=progress("Importing")
    )
    _records(
        shell,
        found,
        f"Nothing was imported: {path} holds no Markdown text or JSON lines. Name a .jsonl file itself.",
    )


@command(app, acts=True)
def skills(shell: Shell, folder: Path, scope: Scope = DEFAULT_SCOPE) -> None:
    """Import each SKILL.md under a folder."""
    found = shell.open(create=True).memory.load_skills(folder, by=shell.who(scope), scope=scope)
    _records(shell, found, f"Nothing was imported: there is no SKILL.md under {folder}.")


@command(app)
def export(
    shell: Shell,
    path: Annotated[Path, typer.Argument(help="A new .jsonl file or folder.")],
    scope: AnyScope = None,
) -> None:
    """Export the live records, and those that wait for a person."""
    n = shell.open().memory.export(path, scope=scope)
    shell.show({"records": n}, f"Exported {n} records to {path}.")


def _receipt(shell: Shell, receipt: Receipt) -> None:
    lines = [
        f"{receipt.id} (lineage {receipt.lineage}): {', '.join(receipt.predecessors)} -> {receipt.successor}"
    ]
    lines += [f"  {t.id}: {t.kind}, {t.mode}, from {t.origin} of {t.at:%Y-%m-%d}" for t in receipt.traits]
    shell.show(receipt, "\n".join(lines))


@command(app, acts=True)
def fork(
    shell: Shell, predecessors: list[str], to: Annotated[str, typer.Option(help="The successor's scope.")]
) -> None:
    """Start a scope from others' confirmed standards."""
    by = min((shell.who(scope) for scope in (*predecessors, to)), key=lambda one: one.authority)
    _receipt(shell, shell.open().memory.fork(predecessors, to, by=by))


@command(app)
def receipt(shell: Shell, id: str) -> None:
    """Show what a fork handed over."""
    _receipt(shell, shell.open().memory.receipt(id))


@command(app, acts=True)
def rescind(shell: Shell, id: str, reason: Reason = "") -> None:
    """Drop an inherited trait from now on."""
    memory = shell.open().memory
    memory.rescind(id, by=shell.who(memory.record(id).scope), reason=reason)
    _records(shell, [memory.record(id)])
