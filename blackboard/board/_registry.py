"""From a stored name back to a class, and which classes may answer to an agent's names."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from ._errors import AuthorityError, InputError, MigrationError
from ._types import fact, home_of, model_bases, stored_name, with_subclasses
from ._values import Approved, Denied, Remembered

M = TypeVar("M", bound=BaseModel)
_RENAME = 'Rename one, or give it `__stored_name__ = "..."`.'


class Registry(dict[str, type[BaseModel]]):
    """The classes in an agent's signatures, and their bases, by stored name."""

    def __init__(self) -> None:
        super().__init__()
        self.named: set[str] = set()
        """The names that a signature uses itself, as opposed to those of bases."""

    def add(self, cls: type[BaseModel]) -> list[str]:
        """Register a class from a signature. Returns a message for each name that another class has already."""
        self.named.add(stored_name(cls))
        return [
            _clash(base, known)
            for base in model_bases(cls)
            if (known := self.setdefault(stored_name(base), base)) is not base
        ]

    def admit(self, cls: type[BaseModel]) -> None:
        """Refuse a value's class if a step would get some other class in its place."""
        name = stored_name(cls)
        known = self.get(name)
        if known and _same_definition(cls, known):
            return
        if known and name in self.named and not issubclass(cls, known):
            if issubclass(known, Approved | Denied):
                raise AuthorityError(
                    f"{home_of(cls)} only shares its name with {home_of(known)}, which comes from the gate "
                    f"alone. {_RENAME}"
                )
            raise InputError(f"This agent's {name} is {home_of(known)}, not {home_of(cls)}. Pass that class.")
        for base in model_bases(cls):
            if self.get(stored_name(base)) is base and resolve(name, base, home=home_of(cls)) is not cls:
                raise InputError(
                    f"{home_of(cls)} has been defined again since this value was made. Make the value again, "
                    'or give one of the two classes `__stored_name__ = "..."`.'
                )

    def facts(self, cls: type[BaseModel], name: str | None = None, many: bool = False) -> tuple[str, ...]:
        """What a value of this class makes true. A base that only shares a known class's name counts for nothing."""
        bases = (
            base for base in model_bases(cls) if _same_definition(base, self.get(stored_name(base), base))
        )
        return tuple(dict.fromkeys(fact(base, name, many) for base in (cls, *bases)))


def _clash(cls: type[BaseModel], known: type[BaseModel]) -> str:
    if home_of(cls) == home_of(known):
        return (
            f"{home_of(cls)} was defined twice, and the steps use both. In a notebook, run again each cell "
            f"that uses it. Otherwise: {_RENAME}"
        )
    return f"{home_of(cls)} and {home_of(known)} are both stored as {stored_name(cls)!r}. {_RENAME}"


def _same_definition(first: type[BaseModel], second: type[BaseModel]) -> bool:
    """A notebook cell that runs again, or a script that is also imported, defines its classes a second time."""
    if first is second:
        return True
    modules = {first.__module__, second.__module__}
    return (
        first.__qualname__ == second.__qualname__
        and len(modules - {"__main__"}) <= 1
        and first.model_fields.keys() == second.model_fields.keys()
        and all(
            issubclass(first, kind) == issubclass(second, kind) for kind in (Approved, Remembered, Denied)
        )
    )


def resolve(
    name: str, *bases: type[M], home: str | None = None, known: Mapping[str, type[Any]] | None = None
) -> type[M]:
    """The class stored as `name`: one of `bases`, the agent's own in `known`, or else a subclass of a base.

    `home` is where the class was defined when the value was stored. It only settles a tie, so that a class can
    be moved.
    """
    declared = [cls for cls in bases if stored_name(cls) == name]
    if not declared and known and name in known and issubclass(known[name], bases):
        declared = [known[name]]
    for cls in declared:
        if home in (None, home_of(cls)):
            return cls
    found = named(name, declared or bases)
    for cls in found:
        if home_of(cls) == home:
            return cls
    if declared or len(found) == 1:
        return (declared or found)[0]
    if found:
        raise MigrationError(
            f"A stored value is a {name}, which could be {' or '.join(map(home_of, found))}. {_RENAME}"
        )
    raise MigrationError(
        f"A stored value is a {name}, and no class of that name is loaded. Import it; "
        f'if it was renamed, give the new class `__stored_name__ = "{name}"`.'
    )


def named(name: str, bases: Iterable[type[M]]) -> list[type[M]]:
    """The classes of that name among these and their subclasses. Of one defined twice, the later counts."""
    found: dict[str, type[M]] = {}
    for base in bases:
        for cls in with_subclasses(base):
            if stored_name(cls) == name:
                found.setdefault(home_of(cls), cls)
    return list(found.values())
