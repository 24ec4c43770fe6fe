"""The same bad deploy four times, against a real service on loopback: make incident"""

import tempfile
from pathlib import Path

from blackboard import Agent, Authority, Message, Principal, Run, Runtime, Status
from blackboard.testing import FakeClock

from . import chat
from .agent import WATCH, RememberedFix, Webhook, agent
from .service import running

SRE = Principal("on-call", Authority.OWNER, roles={"sre"})
WEBHOOK = Webhook.model_validate_json(Path(__file__).with_name("alert.json").read_text())
CLOCK = FakeClock()


def see_through(rt: Runtime, agent: Agent, run: Run) -> Run:
    """Plays the SRE and the keeper, and moves the clock on where a keeper would wait."""
    while run.status is Status.WAITING:
        if run.wakes_at:
            print(f"It looks healthy. The run sleeps for {WATCH}, and then checks again.")
            CLOCK.advance(seconds=WATCH.total_seconds())
        else:
            [request] = rt.pending()
            print(
                f"The log says that rollbacks are pre-approved. It asks anyway: {request.question} The SRE agrees."
            )
            rt.decide(request.id, by=SRE, approve=True)
        run = rt.resume(agent, run.id)
    return run


def incident(database: Path, title: str) -> Run:
    print(f"\n{title}")
    with running() as (app, service), Runtime(database, services=[service], clock=CLOCK) as rt:
        run = see_through(rt, agent, rt.run(agent, WEBHOOK, scope="acme/checkout"))
        print(f"Actions: {', '.join(run.actions)}\nThe service got: {', '.join(app.operations.values())}")
    print(run.result.summary)
    return run


def conversation(title: str) -> Run:
    print(f"\n{title}")
    said = Message.user("Checkout is down. Can you look?")
    with running() as (_, service), Runtime(llm=chat.script(), services=[service], clock=CLOCK) as rt:
        run = see_through(rt, chat.agent, rt.run(chat.agent, said, by=SRE, thread="pager"))
        for message in rt.memory.messages("pager"):
            print(f"{message.role}: {message.text}")
    return run


def story(database: Path) -> list[Run]:
    runs = [incident(database, "1. A restart does not help, so it rolls back, and remembers that.")]
    runs.append(incident(database, "2. The agent's own memory advises the report. The plan is the same."))
    with Runtime(database, clock=CLOCK) as rt:
        [fix] = rt.memory.browse(scope="acme/checkout", type=RememberedFix)
        rt.memory.confirm(fix.id, by=SRE)
    runs.append(
        incident(
            database, "3. An SRE has confirmed the memory, so it is promoted, and the restart is skipped."
        )
    )
    runs.append(conversation("4. In a new team's chat, a scripted model calls the same agent as a tool."))
    return runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        story(Path(folder) / "incidents.db")
