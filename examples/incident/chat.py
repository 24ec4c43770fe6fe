"""An on-call chat. Its model picks the job, and the incident agent's typed steps carry it out."""

from blackboard import Agent, Authority, Injected, Loop, Message, Recall
from blackboard.testing import ScriptedModel

from . import agent as runbook
from .service import Service

agent = Agent("on-call", strict=True)


@agent.tool(trust=Authority.OWNER)
def is_healthy(service: Injected[Service]) -> bool:
    """Whether the checkout service answers its health check."""
    return service.get("/health")[0] == 200


@agent.goal(tools=[is_healthy, runbook.agent.as_tool(takes=runbook.Incident)])
def reply(message: Message, memory: Recall) -> Loop[Message]:
    return Loop([*memory.messages(), message], system="You help the on-call engineer of a checkout service.")


def script() -> ScriptedModel:
    """Plays the model where none is configured."""
    return ScriptedModel(
        ScriptedModel.call("is_healthy"),
        ScriptedModel.call("incident", alert="HighErrorRate"),
        "A restart did not help, so I rolled back. The service was still healthy five minutes later.",
    )
