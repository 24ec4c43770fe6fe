"""Commands that run servers and look after a deployment."""

import asyncio
import secrets
import signal
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from .._runtime import host_of
from ..board import DEFAULT_SCOPE, InputError, system_clock
from ..hosting._agents import Loaded, load_agent
from ..hosting._config import hash_token
from ..hosting._notices import Notices
from ..store import Database, copy_database
from ._shell import AgentArgument, Scope, Shell, command, note

app = typer.Typer()
Agents = Annotated[
    list[str] | None, typer.Argument(metavar="[AGENT]...", help="Default: the config's agents.")
]


@command(app, model=True, json=False)
def serve(
    shell: Shell,
    references: Agents = None,
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8400,
) -> None:
    """Serve the review console and its API. With no Temporal, also resume the agents' runs when they can go on."""
    from ..console._app import create_app

    loaded = shell.agents(references or ())
    agents = [one.agent for one in loaded]
    served = create_app(shell.open(loaded, create=True), shell.config, agents)
    import uvicorn

    note(f"The console is at http://{host}:{port}/")
    # Access logs would keep search queries, which erasure cannot reach.
    uvicorn.run(served, host=host, port=port, log_level="warning", access_log=False)


@command(app, model=True, json=False)
def worker(
    shell: Shell,
    references: Agents = None,
    slots: Annotated[int, typer.Option(min=1, help="Runs at once.")] = 16,
) -> None:
    """Resume these agents' runs whenever they can go on: through Temporal if one is configured, or else here."""
    loaded: list[Loaded] = shell.agents(references or ())
    if not loaded:
        raise InputError("A worker needs an agent. Name one, or list it under agents in blackboard.toml.")
    rt = shell.open(loaded, create=True)
    agents = [one.agent for one in loaded]
    address = shell.config.temporal

    async def main() -> None:
        loop = asyncio.get_running_loop()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            shell.closing.callback(signal.signal, number, before)
        note(f"Working on {', '.join(agent.name for agent in agents)} for {address or 'this database'}")
        sending = [Notices(rt, shell.config).keep_sending(stop)] if shell.config.webhook else []
        if address:
            from ..integrations.temporal import work

            await asyncio.gather(work(address, rt, agents, slots=slots, until=stop), *sending)
        else:
            await asyncio.gather(rt.keep(agents, slots=slots, until=stop), *sending)

    asyncio.run(main())


@command(app, "mcp", model=True, json=False)
def serve_mcp(
    shell: Shell,
    reference: AgentArgument,
    scope: Scope = DEFAULT_SCOPE,
    caller: Annotated[str, typer.Option(help="The name under which the caller's words are kept.")] = "mcp",
) -> None:
    """Serve an agent's goals and memory as MCP tools, over standard input and output."""
    from ..integrations.mcp import server

    with redirect_stdout(sys.stderr):
        loaded = load_agent(reference)
    served = server(shell.open([loaded], create=True), loaded.agent, scope=scope, caller=caller)
    from mcp import stdio_server

    async def main() -> None:
        async with stdio_server() as (reading, writing):
            with redirect_stdout(sys.stderr):
                await served.run(reading, writing, served.create_initialization_options())

    asyncio.run(main())


@command(app)
def copy(
    shell: Shell, target: Annotated[str, typer.Argument(help="An empty database, such as a PostgreSQL URL.")]
) -> None:
    """Copy the database to another, audit chain intact. Stop whatever writes to it first."""
    source = host_of(shell.open()).db
    copied = Database(target, system_clock)
    shell.closing.callback(copied.close)
    head = copy_database(source, copied)
    shell.show({"head": head}, f"Copied to {copied.name}. The audit chain is intact. Head: {head}")


@app.command()
def token() -> None:
    """Make a console token, and the line for blackboard.toml that recognises it."""
    made = secrets.token_urlsafe(32)
    print(f'token: {made}\ntoken_sha256 = "{hash_token(made)}"')
