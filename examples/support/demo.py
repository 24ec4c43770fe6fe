"""One conversation: make support, or python -m examples.support.demo MODEL"""

import sys

from blackboard import Authority, Principal, Runtime, Status
from blackboard.testing import ScriptedModel

from .agent import agent, services

CUSTOMER = Principal("customer", Authority.UNTRUSTED)
ASSISTANT = Principal("assistant", Authority.AGENT)
BILLING = Principal("billing", Authority.MEMBER, roles={"billing"})
SCOPE = "shop/customer"


def turn(rt: Runtime, text: str) -> str:
    print(f"\ncustomer: {text}")
    rt.memory.say("ticket", text, by=CUSTOMER, scope=SCOPE)
    run = rt.run(agent, by=CUSTOMER, thread="ticket", scope=SCOPE)
    while run.status is Status.WAITING:
        [request] = rt.pending(run_id=run.id)
        if request.kind == "value":
            print(f"agent: {request.question}\ncustomer: 1002")
            rt.send(run.id, {"number": 1002}, by=CUSTOMER)
        else:
            print(f"({request.to} is asked: {request.question} They say no.)")
            rt.decide(request.id, by=BILLING, approve=False, reason="it has not been returned yet")
        run = rt.resume(agent, run.id)
    reply = run.result.text if run.result else run.explain()
    rt.memory.say("ticket", reply, by=ASSISTANT, scope=SCOPE, role="assistant")
    print(f"agent: {reply}")
    return reply


def story(model: str | None = None) -> list[str]:
    script = ScriptedModel("refund", "refund", "status", "other", "You are welcome.")
    with Runtime(llm=model or script, services=services) as rt:
        texts = [
            "I want my money back.",
            "Then please refund order 1001.",
            "Where is 1002 now?",
            "Thank you!",
        ]
        return [turn(rt, text) for text in texts]


if __name__ == "__main__":
    story(*sys.argv[1:2])
