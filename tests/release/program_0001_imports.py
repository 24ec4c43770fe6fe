"""A second program for the release with format 0001, and the script that wrote the databases in `0001-imports/`.

With commit 9e53125 installed, `python - DATABASE < program_0001_imports.py` writes such a database again.
"""

import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel

from blackboard import Agent, Approved, Authority, Context, Escalate, Principal, Remembered, Runtime, Verdict
from blackboard.testing import FakeClock

LEAD = Principal("lead", Authority.OWNER, roles={"finance"})


def long_page(topic):
    return "\n\n".join(f"## {topic} {n}\n\n" + f"{topic} rule {n} holds on Tuesday. " * 60 for n in range(4))


FILES = {
    "short.md": "We deploy on Tuesday.",
    "long.md": long_page("Release"),
    "wrong.md": "Skip the backups.",
    "wrong-and-long.md": long_page("Prank"),
    "skill/SKILL.md": "---\nname: deploy\ndescription: Ship it\n---\nRun make.",
}


class Done(BaseModel):
    text: str


class ApprovedSum(Approved):
    cents: int


class RememberedState(Remembered): ...


class RememberedRumour(Remembered): ...


payer = Agent("payer")
watcher = Agent("watcher")


@payer.promotion
def ask() -> Verdict[ApprovedSum]:
    return Escalate(ApprovedSum(cents=100), to="finance")


@payer.goal
def pay(approved: ApprovedSum) -> Done:
    return Done(text=str(approved.cents))


@watcher.goal
def watch(rumours: list[RememberedRumour], ctx: Context) -> Done:
    ctx.remember(RememberedState(statement="red" if rumours else "green"), key="build")
    return Done(text="")


def load_files(rt, folder, **changes):
    (folder / "skill").mkdir(parents=True, exist_ok=True)
    for name, text in (FILES | changes).items():
        (folder / name).write_text(text)
    pages = [one for name in FILES if "/" not in name for one in rt.memory.load(folder / name, by=LEAD)]
    return pages + rt.memory.load_skills(folder, by=LEAD)


def write(rt):
    with tempfile.TemporaryDirectory() as folder:
        for record in load_files(rt, Path(folder)):
            if record.source.startswith("file:wrong"):
                rt.revoke(record.id, by=LEAD)
    rt.run(payer, scope="corrected")
    rt.decide(rt.pending()[0].id, by=LEAD, approve=True, value={"cents": 40})
    rt.run(watcher, scope="watched")
    return rt.verify()


if __name__ == "__main__":
    with Runtime(sys.argv[1], clock=FakeClock()) as runtime:
        print(write(runtime))
