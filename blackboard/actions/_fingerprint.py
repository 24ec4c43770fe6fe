"""A digest of what some functions do, by which a resumed run notices that its code has changed.

It covers their code, and the constants, functions, classes and objects of the user's own that they refer to. It is
taken when the agent is checked, before any step has run and filled a cache or a counter.
"""

import dis
import enum
import hashlib
import os
import re
import sys
import sysconfig
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from functools import cache, partial
from importlib.util import find_spec
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from ..board import nested_in

MAX_OBJECTS = 20_000
_LITERALS = (
    str,
    bytes,
    Number,
    type(None),
    date,
    time,
    timedelta,
    PurePath,
    UUID,
    enum.Enum,
    re.Pattern,
    range,
)
_INCIDENTAL = re.compile(r" at 0x[0-9a-fA-F]+|(?:\w+\.|<locals>\.)+")


def fingerprint(functions: Iterable[Any], *more: object) -> str:
    """A digest of the functions, equal in every process that runs the same program. It also covers `more`."""
    roots = list(functions)
    packages = {_package(getattr(root, "func", root)) for root in roots} - {"blackboard"}
    hashed = hashlib.sha256()
    seen = dict[int, Any]()
    todo: deque[Any] = deque([*roots, *more])
    while todo and len(seen) < MAX_OBJECTS:
        item = todo.popleft()
        if isinstance(item, _LITERALS):
            hashed.update(f"{item!r}\0".encode(errors="replace"))
        elif id(item) not in seen or isinstance(item, tuple | frozenset):
            # Holding the item keeps its id from being used again.
            seen[id(item)] = item
            todo += _parts(item, packages)
    return hashed.hexdigest()[:16]


def _parts(item: Any, packages: set[str]) -> Iterator[Any]:
    yield type(item).__name__
    if isinstance(item, Mapping) and type(item).__module__ in ("builtins", "collections", "configparser"):
        yield from (part for pair in list(item.items()) for part in pair)
    elif isinstance(item, list | tuple | deque):
        yield from (len(item), *item)
    elif isinstance(item, set | frozenset):
        yield from sorted(
            repr(one) if isinstance(one, _LITERALS) else _INCIDENTAL.sub("", repr(one)) for one in list(item)
        )
    elif isinstance(item, CodeType):
        yield from (item.co_code, item.co_names, *item.co_consts)
    elif isinstance(item, FunctionType):
        yield from _function_parts(item, packages)
    elif isinstance(item, MethodType):
        yield from (item.__func__, item.__self__)
    elif isinstance(item, partial):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, property):
        yield item.fget
    elif isinstance(item, type):
        yield from _class_parts(item, packages)
    elif isinstance(item, SimpleNamespace | Namespace | BaseModel) or _is_users(type(item), packages):
        slots = [getattr(item, name, None) for name in getattr(type(item), "__slots__", ()) if name[0] != "_"]
        yield from (
            type(item),
            getattr(item, "__dict__", None),
            getattr(item, "__pydantic_private__", None),
            *slots,
        )
    elif callable(item) or isinstance(item, classmethod):
        yield getattr(item, "__wrapped__", None)


def _function_parts(function: FunctionType, packages: set[str]) -> Iterator[Any]:
    if not _is_users(function, packages):
        yield from (function.__qualname__, getattr(function, "__wrapped__", None))
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = sorted({name for code in codes for name in code.co_names})
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:
            continue
    # What it imports in its body. A module that is not loaded yet is known by its source.
    for name in sorted(
        {op.argval for code in codes for op in dis.get_instructions(code) if op.opname == "IMPORT_NAME"}
    ):
        yield _source_of(name, function.__globals__.get("__package__"))
    modules: list[ModuleType] = []
    for value in found:
        if not isinstance(value, ModuleType):
            yield value
        elif value not in modules and _is_users(value, packages):
            modules.append(value)
            found += [vars(value)[name] for name in names if name in vars(value)]
    if "environ" in names or "getenv" in names:
        texts = (*(one for code in codes for one in code.co_consts), *found)
        yield from (os.environ.get(text) for text in texts if isinstance(text, str) and text.isidentifier())


def _source_of(module: str, package: str | None) -> bytes | None:
    for name in (f"{package}.{module}", module) if package else (module,):
        with suppress(ImportError, ValueError, OSError):
            spec = None if _is_library(name.partition(".")[0]) else find_spec(name)
            if spec and spec.origin and "site-packages" not in spec.origin:
                return Path(spec.origin).read_bytes()
    return None


def _class_parts(cls: type, packages: set[str]) -> Iterator[Any]:
    yield cls.__name__
    if issubclass(cls, BaseModel):
        yield from nested_in(cls)[1:]
        yield from getattr(cls, "__identity__", ())
        for name, field in cls.model_fields.items():
            yield from (
                name,
                _INCIDENTAL.sub("", repr(field.annotation)),
                field.default,
                field.default_factory,
            )
    for base in cls.__mro__:
        if _is_users(base, packages):
            for name, value in list(vars(base).items()):
                if not name.startswith(("__", "_abc_")) or isinstance(value, FunctionType):
                    yield from (name, value)


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


def _is_users(thing: Any, packages: set[str]) -> bool:
    """Whether it belongs to the step's own package, or to any other code that is not an installed library."""
    package = _package(thing)
    return package in packages or not _is_library(package)


@cache
def _is_library(package: str) -> bool:
    if package == "blackboard" or package in sys.stdlib_module_names:
        return True
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    return "site-packages" in place or place.startswith(
        (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    )
