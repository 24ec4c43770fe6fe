"""The same bad deploy three times, against a real service on loopback: make incident"""

import tempfile
from pathlib import Path

from blackboard import Authority, Principal, Run, Runtime, Status

from .agent import RememberedFix, Webhook, agent
from .service import running

SRE = Principal("on-call", Authority.OWNER, roles={"sre"})
WEBHOOK = Webhook.model_validate_json(Path(__file__).with_name("alert.json").read_text())


def incident(database: Path, title: str) -> Run:
    print(f"\n{title}")
    with running() as (app, service), Runtime(database, services=[service]) as rt:
        run = rt.run(agent, WEBHOOK, scope="acme/checkout")
        while run.status is Status.WAITING:
            [request] = rt.pending()
            print(
                f"The log says that rollbacks are pre-approved. It asks anyway: {request.question} The SRE agrees."
            )
            rt.decide(request.id, by=SRE, approve=True)
            run = rt.resume(agent, run.id)
        print(f"Actions: {', '.join(run.actions)}\nThe service got: {', '.join(app.operations.values())}")
    print(run.result.summary)
    return run


def story(database: Path) -> list[Run]:
    runs = [incident(database, "1. A restart does not help, so it rolls back, and remembers that.")]
    runs.append(incident(database, "2. The agent's own memory advises the report. The plan is the same."))
    with Runtime(database) as rt:
        [fix] = rt.memory.browse(scope="acme/checkout", type=RememberedFix)
        rt.memory.confirm(fix.id, by=SRE)
    return [
        *runs,
        incident(
            database, "3. An SRE has confirmed the memory, so it is promoted, and the restart is skipped."
        ),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        story(Path(folder) / "incidents.db")
