"""Ask a model whether its requester's later messages take back a call that it has proposed."""

import json
import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from ..board import CallOptions, ModelError
from ._dialogue import Dialogue
from ._roles import Models
from ._summaries import clipped
from ._turns import Steps
from ._watch import Watch
from ._window import Cut
from ._wire import ToolCall, Turn

_TASK = (
    "You proposed a tool call for a person, and it is about to be performed. They have written again since. "
    'Decide "withdraw" if their later messages cancel it, ask you to wait, or want something else in its place. '
    'Decide "keep" if they still want it, or only speak of other things. You cannot change the call.'
)
_LONGEST = 1500


class Decision(BaseModel):
    choice: Literal["keep", "withdraw"]


def is_kept(
    models: Models, role: str, asked: str, call: ToolCall, since: Sequence[str], watch: Watch
) -> Steps[bool]:
    """Only a clear "keep" keeps it. The model reads nothing but the call and the requester's own words."""
    said = "\n".join(f"- {json.dumps(text, ensure_ascii=False)}" for text in since)
    prompt = (
        f"They had asked: {json.dumps(clipped(asked, _LONGEST), ensure_ascii=False)}\n"
        f"The call: {call.name}({clipped(call.arguments, _LONGEST)})\n"
        f"They have since written:\n{said}"
    )
    role = role if role in models.roles else next(iter(models.roles), role)
    options = CallOptions(system=_TASK, role=role, settings={"cache": False})
    dialogue = Dialogue(models, Decision, [Turn("user", prompt)], options, "reconsider")
    try:
        while not isinstance(turn := (yield from dialogue.next_move((), watch)), Cut) and not turn.calls:
            if word := re.fullmatch(r"\W*(keep|withdraw)\W*", turn.text, re.IGNORECASE):
                return word[1].lower() == "keep"
            if answer := dialogue.take(turn):
                return bool(answer.value.choice == "keep")
    except ModelError:
        return False
    return False
