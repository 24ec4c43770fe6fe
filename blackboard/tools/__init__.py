"""What a tool is: its name, its schema and its arguments. Defining an agent needs this, and no model."""

from ._schemas import as_object, strict
from ._tool import (
    BadArguments,
    Tool,
    arguments_model,
    as_json,
    name_for_models,
    refuse_grants,
    tools_by_name,
    undeclared_tool,
    values_of,
)

__all__ = [
    "BadArguments",
    "Tool",
    "arguments_model",
    "as_json",
    "as_object",
    "name_for_models",
    "refuse_grants",
    "strict",
    "tools_by_name",
    "undeclared_tool",
    "values_of",
]
