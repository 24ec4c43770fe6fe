"""A few patterns that play the model, so that the example runs with no key."""

import json
import re

from blackboard import Message, Remembered
from blackboard.testing import ScriptedModel

HELP = (
    "I am a script, not a model. Try: 'Order 1001 broke', then 'yes please'; "
    "or 'Call me Captain', then 'Forget my name'."
)


def scripted(preference: type[Remembered]) -> ScriptedModel:
    def respond(prompt: str) -> object:
        # Runs overlap, so the newest request may be another run's.
        request = next(one for one in reversed(model.requests) if one.text == prompt)
        if request.purpose == "learn":
            return _lesson(prompt.rpartition("Their new message: ")[2], preference)
        if request.purpose == "reconsider":
            since = prompt.rpartition("They have since written")[2]
            return (
                "withdraw" if re.search(r"\b(no|stop|keep it|never mind|cancel)\b", since, re.I) else "keep"
            )
        name = re.search(r"Call them (\w+)", request.system)
        if request.turns[-1].role == "tool":
            said = _after_a_tool(request.turns[-1].text, request.messages)
        else:
            said = _after_the_customer(request.messages)
        return f"{name[1]}: {said}" if name and isinstance(said, str) and said != "Noted." else said

    model = ScriptedModel(respond=respond)
    return model


def _lesson(text: str, preference: type[Remembered]) -> list[object]:
    if name := re.search(r"call me (\w+)", text, re.I):
        return [ScriptedModel.learn(preference(statement=f"Call them {name[1]}"), quote=name[0], key="name")]
    if asked := re.search(r"forget my name", text, re.I):
        return [ScriptedModel.forget("name", quote=asked[0])]
    return []


def _after_the_customer(messages: list[Message]) -> object:
    text, before = messages[-1].text, messages[-2].text if len(messages) > 1 else ""
    if re.search(r"call me \w+|forget my name", text, re.I):
        return "Noted."
    if text.lower().startswith("yes") and (
        offer := re.search(r"Order (\d+).*\$(\d+)\.(\d\d)\. Shall I", before)
    ):
        return ScriptedModel.call("refund", number=offer[1], cents=int(offer[2] + offer[3]))
    if re.search(r"\d{4}", text):
        return ScriptedModel.call("orders")
    return HELP


def _after_a_tool(result: str, messages: list[Message]) -> str:
    if not result.startswith("["):
        return result.replace("Error: refund was not allowed", "Sorry, I cannot refund that")
    asked = next(message for message in reversed(messages) if message.role == "user")
    thanks = "" if all(isinstance(part, str) for part in asked.parts) else "Thanks for the photo. "
    for order in json.loads(result):
        if order["number"] in asked.text:
            cost = f"${order['cents'] / 100:.2f}"
            return f"{thanks}Order {order['number']} is your {order['item']}, at {cost}. Shall I refund it?"
    return f"{thanks}I cannot find that order in your account."
