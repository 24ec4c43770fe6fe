"""Choose an agent and a goal from a request in plain language."""

import inspect
import json
from collections.abc import Sequence
from typing import NamedTuple

from ..actions import Agent, graph_of
from ..board import LLM, CallOptions, InputError, validate_text


class Choice(NamedTuple):
    agent: Agent
    goal: str


def route(llm: LLM, request: str, agents: Sequence[Agent], options: CallOptions) -> Choice | None:
    choices = {}
    menu = []
    for agent in agents:
        for goal in graph_of(agent).goals:
            name = f"{agent.name}.{goal.name}"
            choices[name] = Choice(agent, goal.name)
            menu.append(f"- {name}: {agent.description} {inspect.getdoc(goal.body.call) or ''}".rstrip())
    if not choices or len(choices) < len(menu):
        raise InputError("Routing needs agents that have goals and different names.")
    system = "Choose the goal that serves the request, or none if no goal does.\n" + "\n".join(menu)
    prompt = f"Request: {json.dumps(validate_text(request, 'A request'), ensure_ascii=False)}"
    return choices.get(llm.choose([*choices, "none"], prompt, **options | {"system": system}))
