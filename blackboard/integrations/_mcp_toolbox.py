"""Use an MCP server's tools."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from mcp import Client, StdioServerParameters, types
from pydantic import BaseModel

from ..actions import Agent
from ..board import (
    Authority,
    InputError,
    NotPerformed,
    Part,
    StepError,
    attachment,
    of_this_run,
    parse_json,
    validated,
)
from ..models import ToolError, background_loop, submit
from ._mcp_connection import Connection

T = TypeVar("T")


class Toolbox:
    """An MCP server's tools. A run keeps one connection to the server, from its first call until it ends or waits.

    Args:
        address: A URL; or a command as a list, such as `["python", "server.py"]`, to start a server and talk to it
            over stdio; or anything else that `mcp.Client` takes, such as `StdioServerParameters` with an `env`.
        read_only: The tools that change nothing. Every other is an effect. The server's own hints are not believed.
        trust: The authority of what the server returns. By default it is `UNTRUSTED`, whatever the agent's `trust=`.
    """

    def __init__(
        self, address: Any, *, read_only: Collection[str] = (), trust: Authority | None = None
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
        self._address = address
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
            return _value(makes, await self._call(tool, _without_unset(arguments)))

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
        listed = await self._use(_listing)
        if missing := sorted(self._read_only.union(named) - {tool.name for tool in listed}):
            known = ", ".join(tool.name for tool in listed)
            raise InputError(f"The server has no tool {missing[0]!r}. Choose from {known}.")
        return listed

    def _function(self, tool: types.Tool) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            try:
                return _for_a_model(await self._call(tool.name, arguments))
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
            raise StepError(f"{tool} reported an error: {_text(result)[:1000]}")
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


def _value(makes: type[BaseModel], result: types.CallToolResult) -> BaseModel:
    data = result.structured_content
    fields = list(makes.model_fields)
    if data is not None:
        # A server wraps a result that is not an object.
        wrapped = isinstance(data, dict) and list(data) == ["result"] and "result" not in fields
        data = data["result"] if wrapped else data
        return validated(
            makes, {fields[0]: data} if len(fields) == 1 and not isinstance(data, dict) else data
        )
    if len(fields) != 1:
        return validated(makes, parse_json(_text(result), "The tool's result"))
    attached = [part for part in _parts(result) if not isinstance(part, str)]
    takes_it = len(attached) == 1 and makes.model_fields[fields[0]].annotation is type(attached[0])
    return validated(makes, {fields[0]: attached[0] if takes_it else _text(result)})


def _for_a_model(result: types.CallToolResult) -> str | list[Part]:
    parts = _parts(result)
    if all(isinstance(part, str) for part in parts):
        return _text(result)
    return parts


def _text(result: types.CallToolResult) -> str:
    return "\n".join(part if isinstance(part, str) else f"[{part!r}]" for part in _parts(result))


def _parts(result: types.CallToolResult) -> list[Part]:
    parts = [_part(block) for block in result.content]
    # A server should repeat a structured result as text, and many only say that they are done.
    if result.structured_content is not None and not _repeats(parts, result.structured_content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return parts


def _repeats(parts: list[Part], structured: Any) -> bool:
    if isinstance(structured, dict) and "result" in structured:
        wanted = [structured, structured["result"]]
    else:
        wanted = [structured]
    for text in (part for part in parts if isinstance(part, str)):
        try:
            if text in wanted or json.loads(text) in wanted:
                return True
        except ValueError:
            continue
    return False


def _part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[a link to {block.name}: {block.uri}] {block.description or ''}".strip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _attached(blob.blob, blob.mime_type or "", str(blob.uri))
        case types.ImageContent() | types.AudioContent():
            return _attached(block.data, block.mime_type, "")
    return f"[a part of the kind {block.type!r}, which cannot be passed on]"


def _attached(data: str, media_type: str, name: str) -> Part:
    try:
        return attachment(data=data, media_type=media_type, name=name)
    except InputError as error:
        return f"[{name or 'a part'} of the type {media_type!r} was left out. {error}]"
