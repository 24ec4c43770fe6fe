"""Use an MCP server's tools."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from pydantic import BaseModel

from ..actions import Agent
from ..board import Authority, InputError, NotPerformed, StepError, is_amount, of_this_run
from ..models import ToolError, background_loop, submit
from ._mcp_connection import Address, Connection
from ._mcp_results import for_a_model, text_of, value_of

T = TypeVar("T")


class Toolbox:
    """An MCP server's tools. A run keeps one connection to the server, from its first call until it ends or waits.

    Args:
        address: A URL; or a command as a list, such as `["python", "server.py"]`, to start a server and talk to it
            over stdio; or anything else that `mcp.Client` takes, such as `StdioServerParameters` with an `env`.
        read_only: The tools that change nothing. Every other is an effect. The server's own hints are not believed.
        trust: The authority of what the server returns. By default it is `UNTRUSTED`, whatever the agent's `trust=`.
        headers: Sent with every request to a URL, such as `{"Authorization": "Bearer ..."}`.
        auth: An `httpx2.Auth` for a URL, such as the `mcp` package's OAuth provider.
        timeout: The seconds that the server has to accept a connection, and to list its tools. A call is bounded by
            its own `timeout=`.
    """

    def __init__(
        self,
        address: Any,
        *,
        read_only: Collection[str] = (),
        trust: Authority | None = None,
        headers: Mapping[str, str] | None = None,
        auth: Any = None,
        timeout: float = 30,
    ) -> None:
        if not isinstance(trust, Authority | None):
            raise InputError(f"trust={trust!r} is not an authority. Pass one such as Authority.OWNER.")
        self._trust = trust
        if isinstance(address, list | tuple) and address:
            address = StdioServerParameters(command=str(address[0]), args=[str(part) for part in address[1:]])
        if not address or (isinstance(address, str) and "://" not in address):
            raise InputError(
                f'{address!r} is not an MCP server. Give a URL, or a command such as ["python", "server.py"].'
            )
        if (headers or auth) and not isinstance(address, str):
            raise InputError("headers= and auth= go with a URL. Give a command's secrets in its env=.")
        for name, value in (headers or {}).items():
            if not (isinstance(value, str) and value.isprintable() and value == value.strip()):
                raise InputError(
                    f"The header {name} must be text with no line break or space at its ends. Strip it."
                )
        if not isinstance(auth, httpx2.Auth | None):
            raise InputError(
                'auth= takes an httpx2.Auth. For a token, pass headers={"Authorization": "Bearer ..."}.'
            )
        if not (is_amount(timeout) and timeout > 0):
            raise InputError(f"timeout={timeout!r} must be a number of seconds.")
        self._address = Address(address, headers, auth, timeout)
        self._read_only = frozenset([read_only] if isinstance(read_only, str) else read_only)

    def action(
        self, agent: Agent, tool: str, *, takes: type[BaseModel], makes: type[BaseModel], **options: Any
    ) -> Any:
        """Declare one of the server's tools as an action that the planner may use.

        Args:
            agent: The agent to add it to.
            tool: The tool's name.
            takes: A model whose fields are the tool's arguments.
            makes: A model that the tool's result must fit.
            options: As for `agent.action`.
        """
        if "effect" in options:
            raise InputError(f"{tool} is an effect unless the Toolbox lists it in read_only=. Drop effect=.")

        async def step(arguments: BaseModel) -> BaseModel:
            return value_of(makes, await self._call(tool, _without_unset(arguments)))

        step.__name__ = tool
        step.__annotations__ = {"arguments": takes, "return": makes}
        options.setdefault("trust", self._trust or Authority.UNTRUSTED)
        return agent.action(step, effect=tool not in self._read_only, **options)

    def declare(self, agent: Agent, **options: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
        """Declare all the server's tools as tools of the agent, for a `Loop`. Returns them by name.

        It asks the server for its list, so call it once, where the agent is defined. A tool is an effect unless
        it is in `read_only`. A guard takes a tool's arguments by name, as the JSON that the model wrote.

        Args:
            agent: The agent.
            options: By a tool's name, its options for `agent.tool`, such as `delete={"confirm": "lead"}`.

        Raises:
            InputError: `options` or `read_only` names a tool that the server does not have.
            NotPerformed: The server could not be reached, or did not answer in time.
        """
        listed = submit(background_loop(), partial(self._listed, options)).result()
        if any("effect" in given for given in options.values()):
            raise InputError("A tool is an effect unless the Toolbox lists it in read_only=. Drop effect.")
        return {
            tool.name: agent.tool(
                self._function(tool), effect=tool.name not in self._read_only, **options.get(tool.name, {})
            )
            for tool in listed
        }

    async def tools(self) -> list[Callable[..., Any]]:
        """The read-only tools, for `ctx.llm`.

        Raises:
            InputError: `read_only` names a tool that the server does not have.
        """
        return [self._function(tool) for tool in await self._listed() if tool.name in self._read_only]

    async def _listed(self, named: Iterable[str] = ()) -> list[types.Tool]:
        try:
            listed = await self._use(lambda client: asyncio.wait_for(_listing(client), self._address.timeout))
        except TimeoutError:
            raise self._address.silent() from None
        if missing := sorted(self._read_only.union(named) - {tool.name for tool in listed}):
            known = ", ".join(tool.name for tool in listed)
            raise InputError(f"The server has no tool {missing[0]!r}. Choose from {known}.")
        return listed

    def _function(self, tool: types.Tool) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            try:
                return for_a_model(await self._call(tool.name, arguments))
            except (StepError, NotPerformed) as error:
                # For an effect, these two say whether it may have happened.
                if tool.name not in self._read_only:
                    raise
                raise ToolError(str(error)) from error

        call.__name__ = tool.name
        call.__doc__ = tool.description
        vars(call)["input_schema"] = tool.input_schema
        vars(call)["toolbox_trust"] = self._trust
        return call

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        result = await self._use(lambda client: client.call_tool(tool, arguments))
        if result.is_error:
            raise StepError(f"{tool} reported an error: {text_of(result)[:1000]}")
        return result

    async def _use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        if shared := of_this_run(self, lambda: Connection(self._address)):
            return await shared.use(work)
        connection = Connection(self._address)
        try:
            return await connection.use(work)
        finally:
            await asyncio.wrap_future(connection.close())


async def _listing(client: Client) -> list[types.Tool]:
    found = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        found += page.tools
        if not (cursor := page.next_cursor):
            return found


def _without_unset(arguments: BaseModel) -> Any:
    """An optional argument that was left at None is left out, since a server may take null for a value."""

    def kept(whole: Any, chosen: Any) -> Any:
        if isinstance(whole, dict):
            chosen = chosen if isinstance(chosen, dict) else {}
            return {
                key: kept(one, chosen.get(key))
                for key, one in whole.items()
                if one is not None or key in chosen
            }
        if isinstance(whole, list) and isinstance(chosen, list) and len(whole) == len(chosen):
            return [kept(*pair) for pair in zip(whole, chosen, strict=True)]
        return whole

    return kept(
        *(arguments.model_dump(mode="json", by_alias=True, exclude_unset=only) for only in (False, True))
    )
