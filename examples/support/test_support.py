from blackboard import Principal, Runtime
from blackboard.testing import ScriptedModel
from examples.support.agent import agent, services
from examples.support.demo import story


def test_a_conversation_asks_which_order_explains_a_denial_and_refunds():
    assert story() == [
        "Sorry, we cannot refund this order: it has not been returned yet.",
        "We have refunded $15.00.",
        "Order 1002 is shipped.",
        "You are welcome.",
    ]
    assert services[0].refunds == {1001: 1500}


def test_nobody_is_refunded_for_another_customers_order():
    rt, stranger = Runtime(llm=ScriptedModel("refund"), services=services), Principal("stranger")
    rt.memory.say("t", "Refund 1001", by=stranger)
    assert rt.run(agent, by=stranger, thread="t").actions[-1] == "apologise"
