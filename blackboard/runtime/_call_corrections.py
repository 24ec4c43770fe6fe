"""An approver's correction of a call's arguments. It changes those that it names, and no others."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from .. import gate
from ..actions import Graph, Param, ToolSpec
from ..board import (
    AlreadyDecided,
    InputError,
    corrected_by_data,
    data_with_classes,
    describe_value,
    exactly,
    merged_fields,
    pack,
    parts_of,
    stored_name,
    to_json,
    validated,
    with_every_field,
)
from ..store.requests import StoredRequest
from ..tools import BadArguments, as_json, values_of


def corrected_call(
    asked: StoredRequest, terms: gate.Terms, graph: Graph | None, given: object
) -> gate.Correction:
    """The guards judge the corrected call when its run is resumed."""
    if "arguments" not in asked.content:
        raise AlreadyDecided(f"The arguments of {asked.id} were erased or purged. Start a new run.")
    if not terms.correctable:
        raise InputError(
            f"{asked.id} has no argument that can be corrected. Approve it as it is, or deny it."
        )
    shown = asked.content["arguments"]
    unmasked = asked.content.get("unmasked", shown)
    named = _by_argument(given, terms.correctable, shown)
    spec = (graph.specs | graph.gated_calls).get(asked.step) if graph else None
    if spec is None:
        raise InputError(f"This runtime has not met {asked.step}. Name its agent, with agent= or --agent.")
    if isinstance(spec, ToolSpec):
        own = {name: shown[name] for name in terms.correctable if name in shown}
        values = _tool_values(spec, own, unmasked, named)
        changes = data = as_json(values)
    else:
        params = {param.name: param for param in spec.params}
        values = {name: _action_value(asked.content, params[name], part) for name, part in named.items()}
        changes = {params[name].fact: pack(value) for name, value in values.items()}
        data = {
            name: data_with_classes(pack(value), stored_name(params[name].cls))
            for name, value in values.items()
        }
    lines = (f"{name} = {describe_value(value)}" for name, value in (unmasked | values).items())
    in_full = unmasked | (_fields(values) if isinstance(spec, ToolSpec) else data)
    return gate.Correction(
        "\n".join(lines),
        arguments=shown | data,
        changes=asked.content.get("changes", {}) | changes,
        unmasked=None if in_full == shown | data else in_full,
    )


def _by_argument(given: object, correctable: Sequence[str], shown: Mapping[str, Any]) -> Mapping[str, Any]:
    """Where a call has one argument, and that is a model, a correction may name its fields directly."""
    only = correctable[0] if len(correctable) == 1 and isinstance(shown.get(correctable[0]), dict) else None
    if only and (isinstance(given, BaseModel) or (isinstance(given, Mapping) and only not in given)):
        return {only: given}
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            f"value= takes a dict of the arguments to change, such as {{{correctable[0]!r}: ...}}."
        )
    if unknown := [name for name in given if name not in correctable]:
        raise InputError(
            f"{unknown[0]!r} is no argument that can be corrected. Choose from {', '.join(correctable)}."
        )
    return given


def _tool_values(
    spec: ToolSpec, shown: dict[str, Any], unmasked: Mapping[str, Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """Those that differ from what they were. `unmasked` has every field of each, and `shown` is their own JSON."""
    parts = {name: _as_json(part) for name, part in named.items()}
    parts = {
        name: part
        for name, part in parts.items()
        if name not in shown or part not in (shown[name], unmasked[name])
    }
    try:
        before = spec.tool.arguments(to_json(shown))
        merged = {
            name: merged_fields(before.get(name), shown.get(name), part) for name, part in parts.items()
        }
        if spec.tool.parameters:
            after = values_of(validated(spec.tool.parameters, shown | merged))
        else:
            after = spec.tool.arguments(to_json(as_json(shown | merged)))
        again = spec.tool.arguments(to_json(shown | as_json({name: after[name] for name in parts})))
    except BadArguments as error:
        raise InputError(f"That does not fit {spec.name}: {error}.") from error
    for name in parts:
        is_whole = _fields(again[name]) == _fields(after[name]) and _fields(before.get(name)) == unmasked.get(
            name
        )
        if not is_whole or any(
            isinstance(one, Secret | SecretStr | SecretBytes) for one in parts_of(after[name])
        ):
            raise InputError(
                f"{name} cannot be corrected, since it does not survive being stored: it has a secret or an excluded "
                "field, or a validator changes it each time. Deny the call, and give the right value as the reason."
            )
    return {name: after[name] for name in parts if _fields(after[name]) != unmasked.get(name)}


def _as_json(part: Any) -> Any:
    return part.model_dump(mode="json", exclude_unset=True) if isinstance(part, BaseModel) else part


def _fields(value: Any) -> Any:
    return as_json({"": with_every_field(value)})[""]


def _action_value(asked: Mapping[str, Any], param: Param, part: object) -> BaseModel:
    cls: type[BaseModel] = param.cls
    notes = asked.get("notes", {}).get(param.name, {})
    before = asked.get("changes", {}).get(param.fact) or (
        pack(exactly(cls, asked["arguments"][param.name], notes.get("exact", ()))) | notes
    )
    if isinstance(part, BaseModel):
        if not isinstance(part, cls):
            raise InputError(f"Expected a {cls.__name__}, not a {type(part).__name__}.")
        part = part.model_dump(mode="json", exclude_unset=True)
    return corrected_by_data(before, cls, part)
