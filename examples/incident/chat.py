"""An on-call chat. Its model picks the job, and the incident agent's typed steps carry it out."""

import json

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
    """Plays the model where none is configured. It looks at the service, and has the runbook mend it."""

    def respond(prompt: str) -> object:
        request = model.requests[-1]
        last = request.turns[-1]
        if not request.tools:
            return "keep"
        if last.role != "tool":
            return ScriptedModel.call("is_healthy")
        if last.text == "false":
            return ScriptedModel.call("incident", alert="HighErrorRate")
        if last.text == "true":
            return "Checkout answers its health check."
        return last.text if last.failed else json.loads(last.text)["summary"]

    model = ScriptedModel(respond=respond)
    return model
