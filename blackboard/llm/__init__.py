"""Model clients, on the official SDKs."""

from ._models import Model, Models
from ._session import Exchange, Session
from ._wire import OnToken, Prompt, Reply, ToolCall, Turn, Unavailable

__all__ = [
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
]
