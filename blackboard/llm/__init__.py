"""Model clients, on the official SDKs."""

from ._dialogue import Dialogue
from ._errors import Unavailable
from ._loops import background_loop, running_loop, submit
from ._models import Model, Models
from ._schemas import as_object
from ._session import Session
from ._tools import name_for_models
from ._watch import Exchange, Watch
from ._wire import OnToken, Prompt, Reply, ToolCall, Turn

__all__ = [
    "Dialogue",
    "Exchange",
    "Model",
    "Models",
    "OnToken",
    "Prompt",
    "Reply",
    "Session",
    "ToolCall",
    "Turn",
    "Unavailable",
    "Watch",
    "as_object",
    "background_loop",
    "name_for_models",
    "running_loop",
    "submit",
]
