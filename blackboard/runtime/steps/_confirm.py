"""`confirm=`: a person's yes to exactly the arguments that a step will get."""

from dataclasses import asdict, replace
from typing import Any

from ... import gate
from ...store import Tx
from .._calls import Call
from .._outcomes import Ending, NotStarted
from ..journal import rows
from ._interface import StepRuntime
from ._shown import arguments_shown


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
    return rt.journal.read(lambda tx: gate.confirmation_stands(tx, asked.request, role, shown))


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
    terms = gate.Terms(call.spec.confirm, adds=[call.spec.name], proposal=asdict(proposal))
    words = {"question": f"May {call.spec.name} run with these arguments?", **shown.content}
    rt.recorder.ask(
        tx, call, "confirm", terms, words, content=(earlier | shown.pins) or None, code=call.spec.code
    )
