"""LLM agents as typed functions, with a planner that memory cannot steer without approval."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from .actions import Agent
from .board import (
    Advice,
    AdviceWarning,
    All,
    Allow,
    AllowAdvice,
    AlreadyDecided,
    Approved,
    AuditError,
    Authority,
    AuthorityError,
    BlackboardError,
    Context,
    DefinitionError,
    Denied,
    Each,
    Escalate,
    File,
    Image,
    Injected,
    InputError,
    Loop,
    Message,
    MigrationError,
    ModelError,
    ModelInvalid,
    ModelRefused,
    ModelTruncated,
    Named,
    NotFound,
    NotPerformed,
    Principal,
    Promote,
    Recall,
    Record,
    Reject,
    Remembered,
    Sleep,
    StepError,
    StoreError,
    Verdict,
    Vouched,
    Wait,
    render,
)

if _TYPE_CHECKING:
    from ._runtime import Runtime
    from .gate import Request
    from .history import Run
    from .models import Model
    from .runtime._outcomes import Budget, Status
    from .runtime.hosted import Ruling, Turn
else:
    # These bring in the database layer, which defining an agent does not need.
    _LAZY = {
        "Budget": "runtime._outcomes",
        "Ruling": "runtime.hosted",
        "Turn": "runtime.hosted",
        "Model": "models",
        "Request": "gate",
        "Run": "history",
        "Runtime": "_runtime",
        "Status": "runtime._outcomes",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'blackboard' has no attribute {name!r}")
        return getattr(_import_module(f".{_LAZY[name]}", __name__), name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "Advice",
    "AdviceWarning",
    "Agent",
    "All",
    "Allow",
    "AllowAdvice",
    "AlreadyDecided",
    "Approved",
    "AuditError",
    "Authority",
    "AuthorityError",
    "BlackboardError",
    "Budget",
    "Context",
    "DefinitionError",
    "Denied",
    "Each",
    "Escalate",
    "File",
    "Image",
    "Injected",
    "InputError",
    "Loop",
    "Message",
    "MigrationError",
    "Model",
    "ModelError",
    "ModelInvalid",
    "ModelRefused",
    "ModelTruncated",
    "Named",
    "NotFound",
    "NotPerformed",
    "Principal",
    "Promote",
    "Recall",
    "Record",
    "Reject",
    "Remembered",
    "Request",
    "Ruling",
    "Run",
    "Runtime",
    "Sleep",
    "Status",
    "StepError",
    "StoreError",
    "Turn",
    "Verdict",
    "Vouched",
    "Wait",
    "render",
]
