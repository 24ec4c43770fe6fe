"""A coding agent. A model edits a real folder until its tests pass, and guards stand before each edit and command.

In a project of yours: blackboard chat path/to/examples/coding --model anthropic:NAME
"""

import shlex
from pathlib import Path

from pydantic import BaseModel

from blackboard import (
    Agent,
    Allow,
    Authority,
    Escalate,
    Injected,
    Loop,
    Message,
    NotPerformed,
    Recall,
    Reject,
    Remembered,
    render,
)

from .workspace import Workspace, diff


class RememberedTip(Remembered):
    """Anything about how this project likes its code. It is advice to the model, and binds nothing."""


class Report(BaseModel):
    summary: str


class FailingTests(BaseModel):
    output: str


# The project's files, and what its commands print, are the team's own words. For a stranger's project, drop trust=.
agent = Agent(
    "coding", description="Edits a project until its tests pass.", trust=Authority.MEMBER, strict=True
)
services = [Workspace(Path.cwd())]


@agent.tool
def list_files(workspace: Injected[Workspace]) -> list[str]:
    """List the project's files."""
    return workspace.files()


@agent.tool
def read(path: str, workspace: Injected[Workspace]) -> str:
    """Read one of the project's files."""
    return workspace.read(path)


@agent.tool(effect=True)
def edit(path: str, old: str, new: str, workspace: Injected[Workspace]) -> str:
    """Replace the one place where `old` occurs in a file with `new`. To make a file, leave `old` empty."""
    try:
        before, after = workspace.edited(path, old, new)
    except (OSError, ValueError) as error:
        # Nothing has been written, so the model may simply try again.
        raise NotPerformed(str(error)) from error
    workspace.write(path, after)
    return diff(path, before, after)


@agent.tool(effect=True)
def run(command: list[str], workspace: Injected[Workspace]) -> str:
    """Run a command in the project, with no shell."""
    try:
        code, output = workspace.run(command)
    except (OSError, ValueError) as error:
        raise NotPerformed(str(error)) from error
    return f"exit code {code}\n{output}"


# A Prohibition goes by the path that the model wrote, so this guard makes sure that no file has a second name.
@agent.guard(edit, min_authority=Authority.MEMBER, ask="developer")
def plain_file(path: str, workspace: Injected[Workspace]) -> Allow | Reject:
    real = workspace.resolve(path)  # It raises for a path outside the project, and an error refuses the call.
    if workspace.is_linked(path) or (real.is_file() and real.stat().st_nlink > 1):
        return Reject(f"{path} is reached through a link, so it may be a protected file")
    if workspace.is_within(path, ".git"):
        return Reject(".git must not be touched")
    return Allow()


@agent.guard(run, min_authority=Authority.MEMBER, ask="developer")
def listed(command: list[str], workspace: Injected[Workspace]) -> Allow | Reject | Escalate:
    if not command:
        return Reject("the command is empty")
    if tuple(command) in (workspace.test_command, *workspace.other_commands):
        return Allow()
    # The developer may answer "always", and is then not asked about this command again.
    return Escalate(
        to="developer", reason="This command is not on the allowed list.", covers=shlex.join(command)
    )


def tests_pass(report: Report, workspace: Injected[Workspace]) -> FailingTests | None:
    """The model's word is not taken for it."""
    code, output = workspace.run(workspace.test_command)
    return FailingTests(output=output) if code else None


@agent.action(tools=[list_files, read, edit, run], refine=tests_pass, max_rounds=3)
def fix(
    task: Message,
    tips: list[RememberedTip],
    memory: Recall,
    workspace: Injected[Workspace],
    failing: FailingTests | None = None,
) -> Loop[Report]:
    """If the tests still fail, the model is told so in the same conversation, and goes on."""
    system = f"You edit a project until `{shlex.join(workspace.test_command)}` passes.\n\n{render(tips)}"
    return Loop([*memory.messages(), task], system=system, max_rounds=50)


@agent.goal
def conclude(report: Report, workspace: Injected[Workspace]) -> Message:
    """Change the project as asked."""
    state = "The tests still fail." if tests_pass(report, workspace) else "The tests pass."
    return Message.assistant(f"{report.summary}\n{state}")
