"""The strings that a function's own code holds. A result that is one of them brings no words from outside."""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..board import layers_of

_ENDS_A_BLOCK = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")


def _code_of(function: Any) -> CodeType | None:
    innermost = list(layers_of(function))[-1]
    return getattr(innermost, "__code__", None) or getattr(type(innermost).__call__, "__code__", None)


def constants_in(function: Any) -> frozenset[str]:
    return frozenset(_strings(_code_of(function)))


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _strings(constant.co_consts)
    elif isinstance(constant, tuple | frozenset):
        for inner in constant:
            yield from _strings(inner)


def returns_only_constants(function: Any) -> bool:
    """Whether every `return` in it gives a literal. This only spares a warning: each result is still looked at."""
    if (code := _code_of(function)) is None:
        return False
    steps = [one for one in dis.get_instructions(code) if one.opname not in ("NOP", "EXTENDED_ARG")]
    for n, step in enumerate(steps):
        if step.opname == "RETURN_VALUE":
            jumps = [
                m - 1
                for m, one in enumerate(steps)
                if one.opcode in dis.hasjrel and one.argval == step.offset
            ]
            falls_through = [] if steps[n - 1].opname in _ENDS_A_BLOCK else [n - 1]
            if any(steps[m].opname != "LOAD_CONST" for m in (*jumps, *falls_through)):
                return False
    return True
