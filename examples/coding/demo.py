"""Fix a small project in a temporary folder: make coding, or python -m examples.coding.demo --model anthropic:NAME"""

import argparse
import tempfile
from pathlib import Path

from blackboard import Authority, Message, Principal, Run, Runtime, Status, events
from blackboard.memory import Prohibition
from blackboard.testing import ScriptedModel

from .agent import RememberedTip, Report, agent
from .workspace import Workspace

DEVELOPER = Principal("developer", Authority.MEMBER, roles={"developer"})
PROJECT = {
    "prices.py": "def total(cents, percent_off):\n    return cents - percent_off\n",
    "test_prices.py": "from prices import total\n\n\ndef test_a_discount():\n    assert total(2000, 10) == 1800\n",
    "migrations/0001.sql": "CREATE TABLE prices (cents INTEGER);\n",
}
TIP = RememberedTip(statement="Keep money in whole cents.")
RULE = Prohibition(statement="Never touch migrations/.", tool="edit", where={"path": "migrations/**"})
COMPILE = ["python", "-m", "py_compile", "prices.py"]


def script() -> ScriptedModel:
    call = ScriptedModel.call
    return ScriptedModel(
        [call("list_files"), call("read", path="prices.py")],
        call("edit", path="docs/../migrations/0001.sql", old="INTEGER", new="REAL"),
        call("run", command=COMPILE),
        call("edit", path="prices.py", old="cents - percent_off", new="cents * (100 - percent_off) // 100"),
        call("run", command=COMPILE),
        call("run", command=list(Workspace.test_command)),
        call("run", command=["git", "push", "--force"]),
        Report(summary="total() took the percentage for cents. It now takes that share off."),
    )


def make_project(folder: Path) -> Workspace:
    workspace = Workspace(folder)
    for path, text in PROJECT.items():
        workspace.write(path, text)
    return workspace


def show(event: events.Event) -> None:
    if isinstance(event, events.ToolReturned):
        # A terminal would obey control characters in a file or in a model's words.
        text = "".join(
            c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in f"{event.tool}:\n{event.text}"
        )
        print(f"\n> {text.strip()}")


def story(folder: Path, model: str | None = None) -> Run:
    if model is None:
        print(
            "No --model was given, so a script plays the model. The files, the guards and the tests are real."
        )
    with Runtime(llm=model or script(), services=[make_project(folder)], listeners=[show]) as rt:
        rt.memory.remember(TIP, evidence=[rt.memory.observe(TIP.statement, by=DEVELOPER, source="chat")])
        rt.memory.forbid(RULE, by=DEVELOPER)
        run = rt.run(agent, Message.user("Make the tests pass."), by=DEVELOPER, thread="demo")
        while run.status is Status.WAITING and (request := rt.pending()[0]).kind == "confirm":
            print(f"\nThe developer is asked: {request.question}\n{request.shown}")
            if request.value.get("command") == COMPILE:
                print("They say: always.")
                rt.decide(request.id, by=DEVELOPER, approve=True, always=True)
            else:
                print("They say no.")
                rt.decide(request.id, by=DEVELOPER, approve=False, reason="only run the tests")
            run = rt.resume(agent, run.id)
        print(f"\n{run.result.text if run.result else run.explain()}\n\n{rt.why(run.id)}")
        return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    with tempfile.TemporaryDirectory() as temporary:
        story(Path(temporary), parser.parse_args().model)
