"""`as_tool`: an agent that another agent's model can call."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from pydantic import BaseModel, Field, RootModel
from pydantic.json_schema import GenerateJsonSchema

from ..board import Conversation, InputError, Message, fact, facts_of
from ..tools import Tool, arguments_model
from ._graph import Graph
from ._parameters import Function, Kind, Param
from ._signature import Mistake
from ._spec import AgentToolSpec, Declaration

_OF_THE_CONVERSATION = (Message, Conversation)


@dataclass(frozen=True)
class AgentTool:
    """What `agent.as_tool()` returns. List it in a step's `tools=`, and pass it to `@agent.guard` if you like."""

    __governed__ = True

    agent: object
    options: Mapping[str, Any] = field(hash=False)
    graph: Callable[[], Graph] = field(compare=False, repr=False)
    where: str = field(compare=False)

    @property
    def __name__(self) -> str:
        return str(self.options["name"])

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise InputError(
            f"Only a model calls {self.__name__}. List it in a step's tools=, and return a Loop."
        )


def with_agent_tools(declarations: Sequence[Declaration]) -> list[Declaration]:
    """To list an agent in a step's `tools=` declares it."""
    found: dict[AgentTool, Declaration] = {}
    for declaration in declarations:
        given = declaration.options.get("tools")
        for one in given if isinstance(given, list | tuple) else [given]:
            if isinstance(one, AgentTool):
                found[one] = replace(
                    declaration, role="tool", function=one, options=one.options, where=one.where
                )
    return [*declarations, *(replace(one, replaces=()) for one in found.values())]


def agent_tool_spec(declaration: Declaration, child: Graph) -> AgentToolSpec:
    options = declaration.options
    handoff = options["handoff"]
    if not isinstance(handoff, bool):
        raise Mistake(f"handoff= takes True or False, not {handoff!r}.")
    passed = tuple(param for param in child.inputs if handoff and param.cls in _OF_THE_CONVERSATION)
    brief = _brief(options["takes"], child, passed)
    makes = options["makes"] or (Message if handoff else None)
    _require_a_route(child, [*passed, *filter(None, [brief])], makes)
    if options["trust"] is not None:
        _require_no_free_text(child, makes, handoff)

    def described() -> None: ...

    described.__doc__ = options["description"] or " ".join(
        filter(None, (inspect.getdoc(goal.body.call) for goal in child.goals))
    )
    name = options["name"]
    parameters = _parameters(name, brief)
    params = tuple(Param(key, Kind.ARGUMENT, one.annotation) for key, one in parameters.model_fields.items())
    return AgentToolSpec(
        name=name,
        where=declaration.where,
        body=Function(declaration.function, name, params),
        tool=Tool(described, name, parameters),
        inner_steps=tuple(child.specs.values()),
        brief=brief,
        passed=passed,
        makes=makes,
        handoff=handoff,
    )


def _brief(takes: type[BaseModel] | None, child: Graph, passed: Sequence[Param]) -> Param | None:
    """The input that the model writes."""
    if takes is not None:
        brief = Param("brief", Kind.REQUIRED, takes, fact(takes))
        if child.consumers.keys().isdisjoint(facts_of(takes)):
            raise Mistake(
                f"no step of {child.name} takes {takes.__name__}. Name one of its inputs as takes=."
            )
    else:
        inputs = [param for param in child.inputs if param not in passed]
        inputs = [param for param in inputs if param.kind is not Kind.OPTIONAL] or inputs
        if len(inputs) > 1:
            names = ", ".join(param.fact for param in inputs)
            raise Mistake(
                f"{child.name} has several inputs: {names}. Say which the model writes, with takes=."
            )
        if not inputs:
            return None
        brief = inputs[0]
    if brief.many or issubclass(brief.cls, RootModel):
        raise Mistake(f"a model writes named arguments, and {brief.fact} has none. Wrap it in a model.")
    if brief.cls is Conversation or any(brief.fact == param.fact for param in passed):
        raise Mistake(f"a model cannot write the requester's {brief.fact}. Pass handoff=True, and no takes=.")
    return brief


def _parameters(name: str, brief: Param | None) -> type[BaseModel]:
    if brief is None:
        return arguments_model(name, {})
    if brief.cls is Message:
        what = "What you want of it, with all that it must know. It cannot see this conversation."
        return arguments_model(name, {"message": (str, Field(min_length=1, description=what))})
    cls: type[BaseModel] = brief.cls
    return cls


def _require_a_route(child: Graph, given: Sequence[Param], makes: type[BaseModel] | None) -> None:
    have = {one for param in given for one in facts_of(param.cls, param.slot)}
    left = list(child.specs.values())
    while ready := [spec for spec in left if have.issuperset(spec.required)]:
        for spec in ready:
            if fact(makes) in spec.makes if makes else spec.role == "goal" or child.utility:
                return
            have |= {*spec.makes, *spec.denials}
            left.remove(spec)
    inputs = " and ".join(param.fact for param in given) or "no input"
    aim = f"make {makes.__name__}" if makes else "reach a goal"
    raise Mistake(
        f"{child.name} cannot {aim} from {inputs}. Correct takes= or makes=, or give it such a step."
    )


def _require_no_free_text(child: Graph, makes: type[BaseModel] | None, handoff: bool) -> None:
    goals = [out for goal in child.goals for outs in goal.results for out in outs]
    for cls in [makes] if makes else [out.cls for out in goals]:
        if (
            handoff
            or (
                place := next(
                    _free_text(
                        cls.model_json_schema(mode="serialization", schema_generator=_DecimalsAsNumbers)
                    ),
                    None,
                )
            )
            is not None
        ):
            where = "a reply" if handoff else f"{cls.__name__}.{place}".rstrip(".")
            raise Mistake(
                f"trust= would vouch for whatever the agent has read, and {where} can hold free text. "
                "Drop trust=, or return only numbers, dates, bools, enums and Literal values."
            )
    if not (makes or goals):
        raise Mistake("trust= needs to know the type of the result. Name it with makes=.")


class _DecimalsAsNumbers(GenerateJsonSchema):
    def decimal_schema(self, schema: object) -> dict[str, Any]:
        return {"type": "number"}


def _free_text(schema: Any, name: str = "") -> Iterator[str]:
    """The fields of a JSON schema that may hold any words."""
    if "enum" in schema or "const" in schema:
        return
    fields = {**schema.get("properties", {}), **schema.get("$defs", {})}
    parts = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("prefixItems", ())]
    parts += [schema["items"]] if "items" in schema else []
    match schema.get("type"):
        case "string" if schema.get("format") not in ("date", "date-time", "time", "duration", "uuid"):
            yield name
        case "object" if "properties" not in schema or schema.get("additionalProperties"):
            yield name
        case None if not (parts or "$ref" in schema):
            yield name
    for key, inner in fields.items():
        yield from _free_text(inner, key)
    for inner in parts:
        yield from _free_text(inner, name)
