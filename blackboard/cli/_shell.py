"""The options that commands share, and how they print."""

import functools
import getpass
import inspect
import json
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import InputError, Principal, printable
from ..hosting import Config, load_config
from ..hosting._agents import Loaded, load_agent
from ..hosting._config import EVERY_SCOPE, Person, Standing
from ..hosting._data import plain
from ..hosting._desk import Desk
from ..memory._policies import Progress, Retrieval

AgentArgument = Annotated[
    str, typer.Argument(metavar="AGENT", help="A file, a folder with agent.py, or module:name.")
]
Scope = Annotated[str, typer.Option(help="A path such as acme/shop.")]
AnyScope = Annotated[str | None, typer.Option(help="Only this scope and those under it.")]
Reason = Annotated[str, typer.Option(help="Why, for the audit.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the reach, and change nothing.")]
Level = Literal["untrusted", "agent", "member", "owner"]

_PROGRESS_SECONDS = 2
_OPTIONS: dict[str, tuple[Any, Any]] = {
    "db": (
        Annotated[
            str | None, typer.Option(envvar="BLACKBOARD_DB", help="A SQLite path or a PostgreSQL URL.")
        ],
        None,
    ),
    "config_path": (
        Annotated[
            Path | None,
            typer.Option("--config", envvar="BLACKBOARD_CONFIG", help="Default: ./blackboard.toml"),
        ],
        None,
    ),
    "as_json": (Annotated[bool, typer.Option("--json", help="Print JSON.")], False),
    "model": (
        Annotated[
            str | None, typer.Option(help="PROVIDER:NAME, such as anthropic:NAME or openai-chat:NAME.")
        ],
        None,
    ),
    "name": (Annotated[str | None, typer.Option("--as", help="Who is acting. Default: your login.")], None),
    "authority": (
        Annotated[
            Level | None,
            typer.Option(case_sensitive=False, help="Without principals in the config. Default: owner."),
        ],
        None,
    ),
    "role": (
        Annotated[
            list[str] | None, typer.Option(help="Without principals in the config: a role that you hold.")
        ],
        None,
    ),
}


@dataclass
class Shell:
    """One invocation."""

    db: str | None = None
    config_path: Path | None = None
    as_json: bool = False
    model: str | None = None
    name: str | None = None
    authority: Level | None = None
    role: list[str] | None = None
    out: TextIO = field(default_factory=lambda: sys.stdout)
    closing: ExitStack = field(default_factory=ExitStack)

    @functools.cached_property
    def config(self) -> Config:
        return load_config(self.config_path)

    @property
    def database(self) -> str:
        return self.db or self.config.database

    @property
    def run_options(self) -> str:
        """For a suggested command that runs an agent."""
        return self.db_option + (f" --model {shlex.quote(self.model)}" if self.model else "")

    @property
    def db_option(self) -> str:
        """For a command that is suggested. A URL is left out, since it may hold a password."""
        if self.db and "://" not in self.db:
            return f" --db {shlex.quote(self.db)}"
        return ""

    @property
    def has_database(self) -> bool:
        return "://" in self.database or Path(self.database).expanduser().exists()

    def open(
        self,
        loaded: Sequence[Loaded] = (),
        *,
        create: bool = False,
        listeners: Sequence[Any] = (),
        with_model: bool = True,
    ) -> Runtime:
        if not create and not self.has_database:
            raise InputError(
                f"There is no database at {self.database}. Name one with --db, or run an agent first."
            )
        if self.config.traces:
            from ..integrations.otel import _exporting, tracing

            listeners = [*listeners, tracing(_exporting([one.agent.name for one in loaded]))]
        services = {cls: service for one in loaded for cls, service in one.services.items()}
        llm = self.config.models(self.model) if with_model else None
        if with_model and llm is None:
            llm = _shared_script(loaded)
        rt = Runtime(
            self.database, llm=llm, services=services, listeners=listeners, retrieval=self._retrieval()
        )
        for one in loaded:
            host_of(rt).graph(one.agent)
        return self.closing.enter_context(rt)

    def _retrieval(self) -> Retrieval | None:
        embedder = self.config.embedder
        reranker = self.config.reranker
        if not embedder and not reranker:
            return None
        from ..integrations.embeddings import local_models, openai_embeddings

        if not (embedder and embedder.startswith("openai:")):
            return local_models(embedder, reranker)
        hosted = openai_embeddings(embedder.removeprefix("openai:"))
        if reranker:
            return replace(hosted, rerank=local_models(None, reranker).rerank)
        return hosted

    def agents(self, given: Iterable[str | None] = ()) -> list[Loaded]:
        """Those named, or else those in the config."""
        return [load_agent(reference) for reference in [one for one in given if one] or self.config.agents]

    def person(self, claiming: Iterable[str] = ()) -> Person:
        """With no principals configured, whoever can open the database says who they are."""
        name = self.name or _login()
        if not self.config.principals:
            standing = Standing(authority=self.authority or "owner", roles=[*(self.role or ()), *claiming])
            return Person(name, [(EVERY_SCOPE, standing)])
        if self.authority or self.role:
            raise InputError(
                "blackboard.toml says who holds what, so --authority and --role do not apply. Use --as."
            )
        return self.config.person(name)

    def who(self, scope: str | None) -> Principal:
        return self.person().acting_in(scope)

    def desk(self, rt: Runtime, *, claiming: Iterable[str] = ()) -> Desk:
        """It carries no run on by itself: a command that drives one does so in the foreground."""
        return Desk(rt, self.config, {}, self.person(claiming), reads_everything=True)

    def show(self, value: Any, text: str) -> None:
        print(json.dumps(plain(value), indent=2) if self.as_json else printable(text), file=self.out)

    def table(
        self, value: Any, headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str
    ) -> None:
        cells = [[printable(" ".join(str(cell).split())) for cell in row] for row in rows]
        if self.as_json or not cells:
            self.show(value, empty)
            return
        table = Table(box=None, pad_edge=False)
        for heading in headings:
            table.add_column(
                heading, overflow="fold", min_width=20 if heading == "id" else None, no_wrap=heading == "id"
            )
        for row in cells:
            table.add_row(*map(Text, row))
        Console(file=self.out, width=None if self.out.isatty() else 10_000).print(table)


def command(
    app: typer.Typer, name: str | None = None, *, acts: bool = False, model: bool = False, json: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a function whose first parameter is the `Shell`, and give it the shared options."""
    shared = [
        "db",
        "config_path",
        *["as_json"] * json,
        *["model"] * model,
        *["name", "authority", "role"] * acts,
    ]

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def invoke(**given: Any) -> None:
            shell = Shell(**{option: given.pop(option) for option in shared})
            # Whatever an agent prints must not get into the JSON.
            with shell.closing, redirect_stdout(sys.stderr if shell.as_json else sys.stdout):
                function(shell, **given)

        kind = inspect.Parameter.KEYWORD_ONLY
        extra = [
            inspect.Parameter(o, kind, default=_OPTIONS[o][1], annotation=_OPTIONS[o][0]) for o in shared
        ]
        parameters = [*list(inspect.signature(function).parameters.values())[1:], *extra]
        vars(invoke)["__signature__"] = inspect.Signature(parameters)
        invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name)(invoke)
        return function

    return register


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "operator"


def in_flags(text: str) -> str:
    """A remedy that names a Python option, with the flag that does the same here."""
    text = text.replace("repeat_effects=True", "--repeat-effects").replace("from_step=", "--from-step")
    return re.sub(r"budget=Budget\((\w+)=\.\.\.\)", r"--max-\1", text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def progress(doing: str) -> Progress:
    """Tells how far a long job has got, every two seconds. A quick one prints nothing."""
    told = began = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal told
        if time.monotonic() - told >= _PROGRESS_SECONDS or (done == total and told != began):
            note(f"{doing}: {done:,} of {total:,}")
            told = time.monotonic()

    return tell


def duration(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd])", text)):
        raise InputError(f"{text!r} is not a duration. Write it like 90s, 15m, 12h or 30d.")
    return timedelta(seconds=float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]])


def pairs(given: Sequence[str] | None) -> dict[str, str]:
    if wrong := [one for one in given or () if "=" not in one]:
        raise InputError(f"--set {wrong[0]} has no value. Write --set key=value.")
    return dict(one.split("=", 1) for one in given or ())


def agent_named(loaded: Sequence[Loaded], name: str) -> Agent:
    found = [one.agent for one in loaded if one.agent.name == name]
    if not found:
        raise InputError(
            f"That run belongs to the agent {name!r}. Name its file, or list it under agents in the config."
        )
    return found[0]


def _shared_script(loaded: Sequence[Loaded]) -> Any:
    """A runtime has one model, so a `demo_model` plays it only if it is the script of every agent."""
    scripts = [one.demo_model for one in loaded]
    if not any(scripts):
        return None
    if any(script is not scripts[0] for script in scripts):
        note(
            "No model is set, and these agents do not share one demo_model. Pass --model if they call a model."
        )
        return None
    note(
        "No model is set, so the agent's own script plays the model, from its first reply. "
        "Pass --model for a real one."
    )
    return scripts[0]
