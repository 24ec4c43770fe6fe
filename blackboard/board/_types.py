"""Stable names for value classes, and the facts that a value of one makes true."""

from collections.abc import Iterator
from typing import Any, TypeGuard, TypeVar, get_args, get_origin

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")


def is_model(hint: object, base: type[M]) -> TypeGuard[type[M]]:
    return isinstance(hint, type) and get_origin(hint) is None and issubclass(hint, base)


def stored_name(cls: type[Any]) -> str:
    """The class's own `__stored_name__`, else its name. Never its module, so it can be moved."""
    own = vars(cls)
    generic = own.get("__pydantic_generic_metadata__")
    if generic and generic["origin"]:
        arguments = (stored_name(a) if is_model(a, BaseModel) else _spelt(a) for a in generic["args"])
        return f"{stored_name(generic['origin'])}[{', '.join(arguments)}]"
    return str(own.get("__stored_name__", cls.__name__))


def _spelt(hint: Any) -> str:
    if get_origin(hint):
        return f"{_spelt(get_origin(hint))}[{', '.join(map(_spelt, get_args(hint)))}]"
    return stored_name(hint) if isinstance(hint, type) else repr(hint)


def fact(cls: type[Any], name: str | None = None, many: bool = False) -> str:
    """`Draft`, `Draft@left` or `list[Draft]`."""
    text = f"list[{stored_name(cls)}]" if many else stored_name(cls)
    return f"{text}@{name}" if name else text


def model_bases(cls: type[BaseModel]) -> list[type[BaseModel]]:
    return [base for base in cls.__mro__ if issubclass(base, BaseModel) and base is not BaseModel]


def facts_of(cls: type[BaseModel], name: str | None = None, many: bool = False) -> tuple[str, ...]:
    return tuple(fact(base, name, many) for base in model_bases(cls))


def home_of(cls: type[Any]) -> str:
    """Where a class was defined. It tells two classes of one name apart."""
    return f"{cls.__module__}.{cls.__qualname__}"


def with_subclasses(cls: type[T]) -> Iterator[type[T]]:
    """The class, then its subclasses, the latest defined first."""
    yield cls
    for child in reversed(cls.__subclasses__()):
        yield from with_subclasses(child)


def models_in(hint: object) -> Iterator[type[BaseModel]]:
    """The model classes that a type hint mentions, without looking into their fields."""
    if is_model(hint, BaseModel):
        yield hint
    elif hasattr(hint, "__value__"):
        yield from (cls for cls in get_args(hint.__value__) or [hint.__value__] if is_model(cls, BaseModel))
    for argument in get_args(hint):
        yield from models_in(argument)


def nested_in(cls: type[BaseModel]) -> list[type[BaseModel]]:
    """The class and every model class in its fields, at any depth."""
    found = [cls]
    for model in found:
        for field in model.model_fields.values():
            found += [inner for inner in dict.fromkeys(models_in(field.annotation)) if inner not in found]
    return found
