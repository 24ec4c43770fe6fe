"""One step of a run, for `show --step`."""

import json
from contextlib import suppress

from .._runtime import Runtime
from ..board import NotFound
from ..history import StepInfo
from ..hosting._data import plain


def steps_named(rt: Runtime, run_id: str, name: str) -> list[StepInfo]:
    """Each time that the step ran. `delegate/step` is a step inside a delegate."""
    steps = rt.get_run(run_id).steps
    if found := [step for step in steps if step.name == name]:
        return found
    outer, _, inner = name.partition("/")
    children = [rt.get_run(child) for step in steps if step.name == outer for child in step.children]
    for child in children:
        # In a loop, `why` puts the agent's name before its step.
        with suppress(NotFound):
            found += steps_named(rt, child.id, inner.removeprefix(f"{child.agent}/"))
    if found:
        return found
    inside = (f"{outer}/{child.agent}/{step.name}" for child in children for step in child.steps)
    ran = ", ".join(dict.fromkeys([*(step.name for step in steps), *inside])) or "none"
    raise NotFound(f"{run_id} has no step {name!r}. Its steps were: {ran}.")


def describe_step(step: StepInfo) -> str:
    took = f" in {(step.ended - step.started).total_seconds():.3g} s" if step.ended else ""
    tries = f", after {step.attempts} attempts" if step.attempts > 1 else ""
    lines = [f"{step.name}: {step.outcome}{took}{tries}. It began at {step.started:%Y-%m-%d %H:%M:%S} UTC."]

    def block(title: str, text: object) -> None:
        shown = text if isinstance(text, str) else json.dumps(plain(text), indent=2, ensure_ascii=False)
        lines.extend([f"{title}:", *(f"  {line}" for line in shown.splitlines())])

    if step.traceback or step.error:
        block("Error", step.traceback or step.error)
    for item, error in step.failed_items.items():
        block(f"Item {item} failed", error)
    for verb, values in (("Took", step.inputs), ("Made", step.outputs)):
        for name, value in values.items():
            block(f"{verb} {name}", value)
    for n, call in enumerate(step.model_calls, 1):
        block(f"Model call {n}, to {call.model} ({call.usage.tokens:,} tokens)", call.prompt)
        block("Its reply", call.reply)
    for tool in step.tool_calls:
        block(
            f"Tool {tool.name}({json.dumps(tool.arguments, ensure_ascii=False)}), {tool.outcome}", tool.result
        )
    notes = {
        "Advice": ", ".join(step.advice),
        "Its own runs": ", ".join(step.children),
        "Kept from": step.kept_from,
    }
    return "\n".join([*lines, *(f"{title}: {text}" for title, text in notes.items() if text), *step.lacks])
