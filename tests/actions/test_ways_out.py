"""Each way out that a refusal offers is applied to the source as a reader would, and must then pass `check()`."""

import re
import sys
import types

import pytest

from blackboard import DefinitionError

START = """
from pydantic import BaseModel
from blackboard import *
class RememberedTip(Remembered): ...
class Draft(BaseModel): ...
class Item(BaseModel): ...
class Out(BaseModel): ...
class Other(BaseModel): ...
agent = Agent("a")
@agent.action
def write(tips: list[RememberedTip]) -> tuple[Draft, list[Item]]: ...
"""
TOOL = "@agent.tool(effect=True)\ndef edit(path: str) -> str: ...\n"
CASES = {
    "condition": "def good(draft: Draft) -> bool: ...\n@agent.goal(when=good)\ndef end() -> Out: ...",
    "cost": "def price(draft: Draft) -> float: ...\n@agent.goal(cost=price)\ndef end() -> Out: ...",
    "branch": "@agent.goal\ndef end(draft: Draft) -> Out | Other: ...",
    "branch on tips": "@agent.goal\ndef end(hints: list[RememberedTip]) -> Out | None: ...",
    "branch on recall": "@agent.goal\ndef end(memory: Recall) -> Out | Other: ...",
    "branching loop": "@agent.goal\ndef end(draft: Draft) -> Loop[Out | Other]: ...",
    "effect": "@agent.goal(effect=True)\ndef end(draft: Draft) -> Out: ...",
    "effect on a list": "@agent.goal(effect=True)\ndef end(items: All[Item]) -> Out: ...",
    "effect on tips": "@agent.goal(effect=True)\ndef end(hints: list[RememberedTip]) -> Out: ...",
    "effect on recall": "@agent.goal(effect=True)\ndef end(memory: Recall) -> Out: ...",
    "fan-out": "@agent.goal(effect=True)\ndef end(item: Each[Item]) -> Out: ...",
    "loop": f"{TOOL}@agent.goal(tools=[edit])\ndef end(draft: Draft) -> Loop[Out]: ...",
    "loop on tips": f"{TOOL}@agent.goal(tools=[edit])\ndef end(hints: list[RememberedTip]) -> Loop[Out]: ...",
    "chat": f"{TOOL}@agent.goal(tools=[edit])\ndef end(memory: Recall) -> Loop[Out]: ...",
    "guard": f"{TOOL}@agent.goal(tools=[edit])\ndef end() -> Loop[Out]: ...\n"
    "@agent.guard(edit)\ndef ok(draft: Draft) -> Allow: ...",
}


def check(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "followed", module := types.ModuleType("followed"))
    exec(source, vars(module))  # noqa: S102
    module.agent.check()


def with_parameter(case, written):
    return re.sub(rf"\({written.partition(':')[0]}: [^)]*\)", f"({written})", case)


def follow(way, source):
    code = re.findall("`([^`]+)`", way)
    if way.startswith("judge it in a promotion"):
        granted = re.search(r"Verdict\[(\w+)\]", way)[1]
        changed = with_parameter(source.removeprefix(START), code[0])
        return f"{START}class {granted}(Approved): ...\n{changed}\n{code[1]}\n{code[2]}: ..."
    if way.startswith("judge each call"):
        return f"{source}\n{code[0]}\n{code[1]}: ..."
    if way.startswith("have a person"):
        return re.sub(rf"@agent.*\n(?=def {way.split()[-1]}\()", f"{code[0]}\n", source)
    if way.startswith("if it is only wording"):
        return with_parameter(source, code[0])
    if way.startswith("return one type"):
        head, _, last = source.rpartition("@agent")
        return f"{head}{code[0]}\n@agent{re.sub(r'Out [|] [A-Z][a-z]+', 'Outcome', last)}"
    if way.startswith("mark the arguments"):
        return source.replace("path: str", code[0])
    if way.startswith("read the memory in a later step"):
        return source.replace("memory: Recall", "")
    if way.startswith("if a model is to pick"):
        specialist = """
{0} = Agent("{0}")
@{0}.goal
def answer(message: Message) -> Message: ...
"""
        return f"""{START}{specialist.format("billing")}{specialist.format("tech")}
@agent.goal({code[0]})
def triage(message: Message, memory: Recall) -> Loop[Message]: ...
"""
    assert code == ["refine=critic"], way
    return START.replace(
        "@agent.action\n", "def critic(draft: Draft) -> Other | None: ...\n@agent.action(refine=critic)\n"
    ).replace("]) -> tuple[Draft, list[Item]]", "], critique: Other | None = None) -> Draft")


@pytest.mark.parametrize("case", CASES)
def test_every_way_out_that_is_offered_works(case, monkeypatch):
    with pytest.raises(DefinitionError) as refused:
        check(source := START + CASES[case], monkeypatch)
    [problem] = refused.value.problems
    ways = problem.split("\n  - ")[1:]
    assert any("`" in way for way in ways)
    for way in ways:
        check(follow(way, source), monkeypatch)
