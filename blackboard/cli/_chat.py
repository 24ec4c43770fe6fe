"""`blackboard chat`: a conversation with an agent in the terminal."""

import re
import shlex
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any

import typer

from .._runtime import Runtime, host_of
from ..actions import Agent, graph_of
from ..board import DEFAULT_SCOPE, AuthorityError, InputError, Message, NotFound, Record, printable
from ..events import RunStarted
from ..gate import Request
from ..history import Run
from ..hosting._agents import load_agent
from ..hosting._desk import Desk
from ..runtime._events import (
    Event,
    Learned,
    ModelInput,
    ModelRetrying,
    RunEnded,
    Token,
    ToolCalled,
    ToolReturned,
)
from ..runtime._outcomes import Status
from ..store import new_id, runs
from ._chat_commands import carry_out
from ._decision_commands import answer_on_the_spot, answers_to, as_whom, describe_request, how_to_answer
from ._run_commands import describe_result
from ._shell import AgentArgument, Scope, Shell, command, note

app = typer.Typer()
_CONDITION = re.compile(r"\W*(but|if|only|except|unless)\b", re.IGNORECASE)
_SHOWN_LINES = 40
_SHOWN_WIDTH = 300


@command(app, acts=True, model=True, json=False)
def chat(
    shell: Shell,
    reference: AgentArgument,
    scope: Scope = DEFAULT_SCOPE,
    thread: Annotated[
        str | None, typer.Option(help="Go on with this conversation. Default: a new one.")
    ] = None,
) -> None:
    """Talk to an agent that takes a Message. Each line is a turn, and Ctrl-D ends the chat."""
    loaded = load_agent(reference)
    if not any(
        param.cls is Message for spec in graph_of(loaded.agent).specs.values() for param in spec.params
    ):
        raise InputError(
            f"No step of {loaded.agent.name} takes a Message. Give one `message: Message`, or use `run`."
        )
    by = shell.who(scope)
    thread = thread or new_id("chat")
    rt = shell.open([loaded], create=True)
    note(
        f"Chatting as {by.name}. To come back, pass --thread {shlex.quote(thread)}. Try /help. Ctrl-D ends it."
    )
    desk = replace(shell.desk(rt), agents={loaded.agent.name: loaded.agent})
    conversation = _Conversation(shell, rt, loaded.agent, reference)
    for message in rt.memory.messages(thread, scope=scope):
        print(printable(f"{'you' if message.role == 'user' else loaded.agent.name}> {message.text}"))
    conversation.take_up(scope, thread, only_due=False)
    while (line := _ask("you> ")) is not None:
        conversation.take_up(scope, thread, only_due=True)
        if line.strip() and not _was_a_command(desk, scope, line, conversation.changes):
            conversation.follow(
                rt.stream(
                    loaded.agent, Message.user(line), by=by, scope=scope, thread=thread, on_busy="interrupt"
                )
            )


def _was_a_command(desk: Desk, scope: str, line: str, changes: list[Record]) -> bool:
    try:
        shown = carry_out(desk, scope, line, changes)
    except (InputError, AuthorityError, NotFound) as error:
        shown = str(error)
    if shown is not None:
        print(printable(shown))
    return shown is not None


def _ask(prompt: str) -> str | None:
    """None at the end of the input."""
    try:
        line = input(printable(prompt))
    except EOFError:
        print()
        return None
    if not sys.stdin.isatty():
        print(printable(line))
    return line


class _Conversation:
    def __init__(self, shell: Shell, rt: Runtime, agent: Agent, reference: str) -> None:
        self._shell = shell
        self._rt = rt
        self._agent = agent
        self._reference = reference
        self._streamed = ""
        """The model's latest reply, as far as it has been shown."""
        self._in_a_line = False
        self.changes: list[Record] = []
        """What was last learned or forgotten, for /undo."""

    def take_up(self, scope: str, thread: str, *, only_due: bool) -> None:
        """The thread's turns that wait. With `only_due`, those that were answered elsewhere or have slept enough."""
        with host_of(self._rt).db.read() as tx:
            turns = runs.in_thread(tx, [scope], runs.thread_key(thread))
            due = {run.id for run in runs.due(tx, [self._agent.name])}
        for run in turns:
            if (run.agent, run.status) == (self._agent.name, Status.WAITING) and (
                run.id in due or not only_due
            ):
                self.follow(self._rt.stream_resume(self._agent, run.id))

    def follow(self, events: Generator[Event, None, None]) -> None:
        """Show one turn to its end, or until it waits for something that is not answered here."""
        run = self._show(events)
        while run.status is Status.WAITING and (waiting := self._holding_up(run)):
            print(printable(describe_request(waiting[0])))
            if not self._answered(waiting[0]):
                resume = f"blackboard resume {shlex.join([self._reference, run.id])}{self._shell.run_options}"
                print(
                    printable(
                        f"It waits. Later:\n  {how_to_answer(self._shell, waiting[0], self._reference)}\n  {resume}"
                    )
                )
                return
            run = self._show(self._rt.stream_resume(self._agent, run.id))
        if run.wakes_at:
            self._aside(f"For now, {run.reason}. After that, press Enter here, or leave it to a worker.")
            return
        reply = run.result.text if isinstance(run.result, Message) else describe_result(run)
        if reply.strip() != self._streamed.strip():
            print(printable(f"{self._agent.name}> {reply}"))

    def _holding_up(self, run: Run[Any]) -> list[Request]:
        return [one for one in self._rt.pending(run_id=run.id) if one.kind != "lift"]

    def _show_lesson(self, lesson: Learned) -> None:
        if lesson.added or lesson.forgotten:
            self.changes[:] = [*lesson.added, *lesson.forgotten]
            self._aside(f"{replace(lesson, requests=())}\n/undo takes that back.")
        else:
            self._aside(str(replace(lesson, requests=())))

    def _ask_to_lift(self, id: str) -> None:
        request = self._rt.request(id)
        print(printable(" ".join(request.question.split())))
        if not self._answered(request):
            print(printable(f"The rule holds. Later: {how_to_answer(self._shell, request)}"))

    def _show(self, events: Generator[Event, None, None]) -> Run[Any]:
        self._streamed = ""
        lifts: Sequence[str] = ()
        children: set[str] = set()
        with closing(events):
            for event in events:
                match event:
                    case RunStarted() if event.parent:
                        children.add(event.run_id)
                    case Token() if not (event.aside and event.run_id in children):
                        print(
                            printable(f"{'' if self._in_a_line else f'{self._agent.name}> '}{event.text}"),
                            end="",
                            flush=True,
                        )
                        self._streamed = self._streamed + event.text
                        self._in_a_line = True
                    case ModelInput() if event.step != "learn":
                        self._end_line()
                        self._streamed = ""
                    case ModelRetrying() if event.step != "learn":
                        self._aside(f"That reply is withdrawn, and the model is asked again: {event.reason}")
                        self._streamed = ""
                    case ToolCalled():
                        self._aside(f"{event.tool} {event.arguments}")
                    case ToolReturned():
                        self._aside(event.text, "  | ")
                    case Learned():
                        self._show_lesson(event)
                        lifts = event.requests
                    case RunEnded():
                        self._end_line()
                        run = event.run
        for id in lifts:
            self._ask_to_lift(id)
        return run

    def _end_line(self) -> None:
        if self._in_a_line:
            print()
        self._in_a_line = False

    def _aside(self, text: str, margin: str = "  * ") -> None:
        """Every line has a margin, so that a tool's text cannot pass for a question to the person."""
        self._end_line()
        lines = text.splitlines()
        for line in lines[:_SHOWN_LINES]:
            print(printable(margin + line[:_SHOWN_WIDTH] + " ..." * (len(line) > _SHOWN_WIDTH)))
        if len(lines) > _SHOWN_LINES:
            print(f"{margin}({len(lines) - _SHOWN_LINES} more lines)")

    def _answered(self, request: Request) -> bool:
        if request.kind == "value" or request.quorum > 1:
            return False
        questions = {"outcome": "Did it happen?", "lift": "Lift it?"}
        question = questions.get(request.kind, f"Allow it{as_whom(request)}?")
        choices, words = answers_to(request)
        word = reason = ""
        while word not in words:
            line = _ask(f"{question} {choices}, and a reason if you like: ")
            said, _, reason = ("later" if line is None else line).strip().partition(" ")
            if (word := said.lower().rstrip(",.")) in ("l", "later"):
                return False
            if word.startswith(("y", "a")) and _CONDITION.match(reason):
                print("A yes allows the call exactly as it is shown. To have it changed, say no, and why.")
                word = ""
            elif word not in words:
                print(printable(f"{said!r} is none of those. Answer l to leave it for later, and chat on."))
        return answer_on_the_spot(self._shell, self._rt, request, word, reason)
