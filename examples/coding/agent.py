"""A coding agent. A model edits a real folder until its tests pass, and guards stand before each edit and command.

In a project of yours: blackboard chat path/to/examples/coding --model anthropic:NAME
"""

import shlex
from pathlib import Path

from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Allow,
    Approved,
    Authority,
    Escalate,
    Injected,
    Loop,
    Message,
    NotPerformed,
    Promote,
    Recall,
    Reject,
    Remembered,
    Verdict,
    render,
)

from .workspace import Workspace, diff


class RememberedTip(Remembered):
    """Anything about how this project likes its code. It is advice to the model, and binds nothing."""


class RememberedNoTouch(Remembered):
    """A file or a folder that must not be edited."""

    path: str


class ApprovedNoTouch(Approved):
    path: str


class Report(BaseModel):
    summary: str


class FailingTests(BaseModel):
    output: str


agent = Agent("coding", description="Edits a project until its tests pass.", strict=True)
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


# A prohibition can only make the agent more careful, so any member's word is enough.
@agent.promotion(min_authority=Authority.MEMBER, min_confidence=0)
def adopt(memory: RememberedNoTouch) -> Verdict[ApprovedNoTouch]:
    return Promote(ApprovedNoTouch(path=memory.path))


@agent.guard(edit, min_authority=Authority.MEMBER, ask="developer")
def untouched(path: str, rules: All[ApprovedNoTouch], workspace: Injected[Workspace]) -> Allow | Reject:
    real = workspace.resolve(path)  # It raises for a path outside the project, and an error refuses the call.
    if real.is_file() and real.stat().st_nlink > 1:
        return Reject(f"{path} is a hard link, so it may be a protected file too")
    for protected in (".git", *(rule.path for rule in rules)):
        if workspace.is_within(path, protected):
            return Reject(f"{protected} must not be touched")
    return Allow()


@agent.guard(run, min_authority=Authority.MEMBER, ask="developer")
def listed(command: list[str], workspace: Injected[Workspace]) -> Allow | Reject | Escalate:
    if not command:
        return Reject("the command is empty")
    if tuple(command) in (workspace.test_command, *workspace.other_commands):
        return Allow()
    return Escalate(to="developer", reason="This command is not on the allowed list.")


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
    system = f"You edit a project until `{shlex.join(workspace.test_command)}` passes.\n\n{render(tips)}"
    again = [f"You have tried once, and the tests still fail:\n{failing.output}"] if failing else []
    return Loop([*memory.messages(), task, *again], system=system, max_rounds=50)


@agent.goal
def conclude(report: Report, workspace: Injected[Workspace]) -> Message:
    """Change the project as asked."""
    state = "The tests still fail." if tests_pass(report, workspace) else "The tests pass."
    return Message.assistant(f"{report.summary}\n{state}")
