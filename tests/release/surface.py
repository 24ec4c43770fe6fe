"""What programs, scripts and browsers can rely on: the Python API, the command's flags and the console's routes.

With a release installed, `python tests/release/surface.py FOLDER` writes that release's snapshot.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import sys
import typing
from pathlib import Path

import typer
from pydantic import BaseModel

from blackboard import Agent, Runtime
from blackboard.cli import app
from blackboard.console import create_app
from blackboard.hosting import Config

# None stands for the module's whole `__all__`. The others list what the manual names, or public calls return.
PUBLIC = {
    "blackboard": None,
    "blackboard.board": ["LLM", "Provenance"],
    "blackboard.console": None,
    "blackboard.events": None,
    "blackboard.hosting": ["Config", "load_config"],
    "blackboard.integrations.embeddings": None,
    "blackboard.integrations.mcp": None,
    "blackboard.integrations.otel": None,
    "blackboard.integrations.temporal": None,
    "blackboard.memory": [
        *("Conversation", "Decision", "Episode", "Inherit", "Memory", "Policies", "Preference"),
        *("Receipt", "Retrieval", "Said", "Screening", "Skill", "Summary", "Trait"),
    ],
    "blackboard.planner": None,
    "blackboard.rules": None,
    "blackboard.runtime": [
        "Backtest",
        "Change",
        "ModelCallInfo",
        "Replay",
        "RunInfo",
        "StepInfo",
        "ToolCallInfo",
        "Usage",
        "Why",
    ],
    "blackboard.store": ["Reach"],
    "blackboard.testing": None,
}
# Users get these from a Runtime, and never construct them.
HANDED_OUT = {"Memory", "Run"}


def python_api():
    """Stub text for each module, with inherited members and `**options` spelt out, for griffe to compare."""
    stubs = {}
    for name, listed in PUBLIC.items():
        module = importlib.import_module(name)
        stubs[name] = [line for one in listed or module.__all__ for line in stub(one, getattr(module, one))]
    return stubs


def stub(name, value):
    if inspect.isfunction(value):
        return [function_stub(name, value)]
    if not inspect.isclass(value):
        return [f"{name} = ..."]
    bases = ", ".join(base.__name__ for base in value.__mro__[1:] if issubclass(base, BaseException))
    return [f"class {name}({bases}):", *(f"    {line}" for line in members(value) or ["..."])]


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("blackboard")]
    attributes = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    if issubclass(cls, enum.Enum):
        return [f"{member.name} = {member.value!r}" for member in cls]
    if cls.__name__ == "Run":
        attributes |= set(vars(sample_run()))
    lines = []
    constructed = dataclasses.is_dataclass(cls) or any("__init__" in vars(base) for base in own)
    if constructed and cls.__name__ not in HANDED_OUT and not getattr(cls, "_is_protocol", False):
        lines.append(function_stub("__init__", cls.__init__))
    for name in sorted(attributes):
        if name.startswith("_") or (issubclass(cls, BaseModel) and name.startswith("model_")):
            continue
        member = getattr(cls, name, None)
        lines.append(function_stub(name, member) if inspect.isroutine(member) else f"{name} = ...")
    return lines


def sample_run():
    with Runtime() as rt:
        return rt.run(Agent("idle", mode="utility"))


class Literal(str):
    __repr__ = str.__str__


def function_stub(name, function):
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            [options] = typing.get_args(parameter.annotation)
            for option in sorted(options.__optional_keys__):
                parameters.append(inspect.Parameter(option, parameter.KEYWORD_ONLY, default=Literal("...")))
            continue
        default = parameter.default
        if default is not parameter.empty and type(default) not in (str, int, float, bool, type(None)):
            default = Literal("...")
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    prefix = "async " if inspect.iscoroutinefunction(function) else ""
    return f"{prefix}def {name}{inspect.Signature(parameters)}: ..."


def commands(command=None, path="blackboard"):
    """For each command, its flags and arguments. One that must be given ends in "!"."""
    command = command or typer.main.get_command(app)
    accepted = []
    for position, param in enumerate(one for one in command.params if one.param_type_name == "argument"):
        accepted.append(f"argument {position}" + "!" * param.required)
    for param in command.params:
        if param.param_type_name == "option":
            accepted += [flag + "!" * param.required for flag in (*param.opts, *param.secondary_opts)]
    found = {path: sorted(accepted)}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{path} {name}")
    return found


def routes():
    """For each route, its parameters and its body's fields. One that must be given ends in "!"."""
    from blackboard.console._app import ROUTERS

    with Runtime() as rt:
        console = create_app(rt, Config(principals={"lead": {"token_sha256": "0" * 64}}))
    found = {}
    for route in (*console.routes, *(route for router in ROUTERS for route in router.routes)):
        if not hasattr(route, "dependant"):
            continue
        fields = {}
        for field in (*route.dependant.query_params, *route.dependant.body_params):
            kind = field.field_info.annotation
            is_model = inspect.isclass(kind) and issubclass(kind, BaseModel)
            fields |= kind.model_fields if is_model else {field.alias: field.field_info}
        for method in route.methods:
            found[f"{method} {route.path}"] = sorted(
                name + "!" * f.is_required() for name, f in fields.items()
            )
    return found


if __name__ == "__main__":
    for file, content in (("api", python_api()), ("commands", commands()), ("routes", routes())):
        Path(sys.argv[1], f"{file}.json").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
