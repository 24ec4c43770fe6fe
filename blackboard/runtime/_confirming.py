"""`confirm=`: a person's yes to exactly the arguments that a step will get."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..actions import Kind, Param, fingerprint
from ..board import (
    Classes,
    InputError,
    Packed,
    data_with_classes,
    digest,
    pack,
    same_value,
    spelt_out,
    stored_name,
)
from ..governance import Terms, find, terms_of
from ._asking import parked, proposal_for, put_question, read_answer, withdraw
from ._calls import Call, readable, value_of
from ._outcomes import Ending
from ._recording import begin, refuse
from ._workers import NotStarted

if TYPE_CHECKING:
    from ._engine import Engine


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
            value = value_of(entry, param.cls, known, item if param.kind is Kind.EACH else None)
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
        packs, data, many = [None], [spelt_out(value)], False
    shown.data[param.name] = data if many else data[0]
    shown.lines.append(f"{param.name} = {spelt_out(value)}")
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


def confirmation_stands(engine: "Engine", call: Call) -> bool:
    """Whether the running code would ask the same role about the same arguments."""
    current = engine.state.open
    assert current and current.confirmation
    with engine.host.db.read() as tx:
        row = find(tx, current.confirmation.facts["request"])
    asked, now = json.loads(row.content).get("arguments"), arguments_shown(call, engine.graph.classes).data
    return terms_of(row).role == call.spec.confirm and digest(asked) == digest(now)


def confirm(engine: "Engine", call: Call) -> Ending | None:
    """One move towards a person's yes to the exact arguments. The loop comes back for the next."""
    current = engine.state.open
    if current and call.confirmed:
        withdraw(engine, call, None, current.confirmed, grant=None)
        return None
    if not (current and current.request):
        _ask(engine, call)
        return parked(engine)
    answer = read_answer(engine)
    if answer.state in ("denied", "expired"):
        refuse(engine, call, answer.reason, denied=True, by=answer.by)
    elif answer.state == "withdrawn" or not confirmation_stands(engine, call):
        withdraw(engine, call, answer.request)
    elif (
        current.code != _conditions(call) and not current.items and engine.planner.false_condition(call.spec)
    ):
        raise NotStarted
    elif answer.state == "open":
        return parked(engine)
    else:
        engine.journal.append("answered", call.node, answer.given)
    return None


def _conditions(call: Call) -> str:
    return fingerprint(condition.call for condition in call.spec.when)


def _ask(engine: "Engine", call: Call) -> None:
    with engine.journal.writing(audited=True) as tx:
        begin(engine, tx, call)
        current, shown = engine.state.open, arguments_shown(call, engine.graph.classes)
        earlier = (current and current.confirmation and current.confirmation.content) or {}
        proposal = replace(proposal_for(engine, call, call.behind, []), confirmation=True)
        terms = Terms(call.spec.confirm, adds=[call.spec.name], proposal=asdict(proposal))
        content = {"question": f"May {call.spec.name} run with these arguments?", **shown.content}
        pins = (earlier | shown.pins) or None
        put_question(engine, tx, call, "confirm", terms, content, pins=pins, code=_conditions(call))
