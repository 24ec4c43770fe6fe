"""`confirm=`: a person's yes to exactly the arguments that a step will get."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from ... import governance
from ...actions import Kind, Param
from ...board import (
    Classes,
    InputError,
    Packed,
    data_with_classes,
    describe_value,
    pack,
    same_value,
    stored_name,
)
from ...store import Tx
from .._calls import Call, readable
from .._outcomes import Ending, NotStarted
from ..journal import rows
from ._interface import StepRuntime


@dataclass
class Arguments:
    """A step's arguments as today's classes read them, defaults and all."""

    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    pins: dict[str, Any] = field(default_factory=dict)
    """By fact or memory id, what differs from its stored form. The step gets these, so no default is made twice."""

    @property
    def content(self) -> dict[str, Any]:
        return {"arguments": self.data, "shown": "\n".join(self.lines)}


def arguments_shown(call: Call, known: Classes, item: int | None = None) -> Arguments:
    shown = Arguments()
    for param in call.spec.params:
        if param.kind is Kind.ADVICE:
            records = (call.advice or {})[param.key]
            read = [(one, value) for one in records if (value := readable(one, param)) is not None]
            _add(shown, param, [value for _, value in read])
            for record, value in read:
                _pin(shown, record.id, record.packed, pack(value))
        elif entry := call.entries.get(param.fact):
            value = governance.value_of(entry, param.cls, known, item if param.kind is Kind.EACH else None)
            _pin(shown, param.fact, entry.value, _add(shown, param, value))
        elif param.fact:
            _add(shown, param, param.default)
    return shown


def _add(shown: Arguments, param: Param, value: Any) -> Any:
    """Returns the value as it would be stored."""
    declared, many = stored_name(param.cls), isinstance(value, list)
    try:
        packs = [_packed(one) for one in (value if many else [value])]
        data = [one and data_with_classes(one, declared) for one in packs]
    except InputError:
        # Only a parameter's default can be something that the board would refuse.
        packs, data, many = [None], [describe_value(value)], False
    shown.data[param.name] = data if many else data[0]
    shown.lines.append(f"{param.name} = {describe_value(value)}")
    return packs if many else packs[0]


def _packed(value: Any) -> Packed | None:
    if not isinstance(value, BaseModel | None):
        raise InputError("A default that is no model cannot be stored.")
    return None if value is None else pack(value, granted=True)


def _pin(shown: Arguments, key: str, stored: Any, read: Any) -> None:
    if isinstance(stored, list) == isinstance(read, list) and read is not None:
        pairs = zip(stored, read, strict=True) if isinstance(read, list) else [(stored, read)]
        if not all(same_value(*pair) for pair in pairs):
            shown.pins[key] = read


def apply_pins(call: Call, pins: dict[str, Any]) -> None:
    for fact in call.entries.keys() & pins.keys():
        call.entries[fact] = replace(call.entries[fact], value=pins[fact])
    for records in (call.advice or {}).values():
        records[:] = [replace(one, packed=pins.get(one.id, one.packed)) for one in records]


def confirmation_stands(rt: StepRuntime, call: Call) -> bool:
    """Whether the running code would ask the same role about the same arguments."""
    asked = rt.state.current.confirmation
    assert asked
    role, shown = call.spec.confirm, arguments_shown(call, rt.graph.classes).data
    return rt.journal.read(lambda tx: governance.confirmation_stands(tx, asked.request, role, shown))


def confirm(rt: StepRuntime, call: Call) -> Ending | None:
    """One move towards a person's yes to the exact arguments. The loop comes back for the next."""
    current = rt.state.open
    if current and current.confirmation and call.confirmed:
        rt.recorder.withdraw(call, current.confirmation, unconfirmed=True)
        return None
    if not (current and current.request):
        rt.recorder.transaction(call, lambda tx: _ask(rt, tx, call))
        return rt.parked()
    answer = rt.recorder.answer_to(current.request)
    if answer.state in ("denied", "expired"):
        rt.refuse(call, answer.reason, denied=True, by=answer.by)
    elif answer.state == "withdrawn" or not confirmation_stands(rt, call):
        rt.recorder.withdraw(call, current.request)
    elif current.code != call.spec.code and not current.items and rt.planner.false_condition(call.spec):
        raise NotStarted
    elif answer.state == "open":
        return rt.parked()
    else:
        rt.journal.append(rows.Answered(node=call.node, grant=answer.given["grant"]))
    return None


def _ask(rt: StepRuntime, tx: Tx, call: Call) -> None:
    rt.recorder.begin(tx, call)
    current, shown = rt.state.open, arguments_shown(call, rt.graph.classes)
    earlier = (current and current.confirmation and current.confirmation.content) or {}
    proposal = replace(rt.recorder.proposal(call, call.behind), confirmation=True)
    terms = governance.Terms(call.spec.confirm, adds=[call.spec.name], proposal=asdict(proposal))
    words = {"question": f"May {call.spec.name} run with these arguments?", **shown.content}
    rt.recorder.ask(
        tx, call, "confirm", terms, words, content=(earlier | shown.pins) or None, code=call.spec.code
    )
