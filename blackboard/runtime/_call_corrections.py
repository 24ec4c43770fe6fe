"""An approver's correction of a call's arguments. It changes those that it names, and no others."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from .. import gate
from ..actions import Graph, ToolSpec
from ..board import (
    AlreadyDecided,
    InputError,
    corrected_by_data,
    data_with_classes,
    describe_value,
    merged_fields,
    pack,
    stored_name,
    to_json,
    validated,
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
    named = _by_argument(given, terms.correctable, shown)
    spec = (graph.specs | graph.gated_calls).get(asked.step) if graph else None
    if spec is None:
        raise InputError(f"This runtime has not met {asked.step}. Name its agent, with agent= or --agent.")
    if isinstance(spec, ToolSpec):
        values = _tool_values(spec, {name: shown[name] for name in terms.correctable if name in shown}, named)
        changes = data = as_json(values)
    else:
        params = {param.name: param for param in spec.params}
        values = {name: _action_value(params[name].cls, shown[name], part) for name, part in named.items()}
        changes = {params[name].fact: pack(value) for name, value in values.items()}
        data = {
            name: data_with_classes(pack(value), stored_name(params[name].cls))
            for name, value in values.items()
        }
    lines = (f"{name} = {describe_value(value)}" for name, value in (shown | values).items())
    return gate.Correction(
        "\n".join(lines), arguments=shown | data, changes=asked.content.get("changes", {}) | changes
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


def _tool_values(spec: ToolSpec, shown: dict[str, Any], named: Mapping[str, Any]) -> dict[str, Any]:
    def plain(part: Any) -> Any:
        return part.model_dump(mode="json", exclude_unset=True) if isinstance(part, BaseModel) else part

    try:
        before = spec.tool.arguments(to_json(shown))
        merged = {
            name: merged_fields(before.get(name), shown.get(name), plain(part))
            for name, part in named.items()
        }
        if spec.tool.parameters:
            after = values_of(validated(spec.tool.parameters, shown | merged))
        else:
            after = spec.tool.arguments(to_json(as_json(shown | merged)))
        changed = {name: after[name] for name in named if as_json(after[name]) != shown.get(name)}
        again = spec.tool.arguments(to_json(shown | as_json(changed)))
    except BadArguments as error:
        raise InputError(f"That does not fit {spec.name}: {error}.") from error
    if unstable := [name for name in changed if as_json(again[name]) != as_json(changed[name])]:
        raise InputError(
            f"A validator of {spec.name} changes {unstable[0]} each time that it is read, so it cannot be corrected. "
            "Deny the call, and give the right value as the reason."
        )
    return changed


def _action_value(cls: type[BaseModel], shown: Any, part: object) -> BaseModel:
    before = pack(validated(cls, shown, with_classes=True))
    if isinstance(part, BaseModel):
        if not isinstance(part, cls):
            raise InputError(f"Expected a {cls.__name__}, not a {type(part).__name__}.")
        part = part.model_dump(mode="json", exclude_unset=True)
    return corrected_by_data(before, cls, part)
