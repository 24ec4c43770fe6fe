"""Small checks from which to build a promotion rule.

Each takes a memory and returns a `Reject`, or None if it passes, so they chain with `or`:

    return said_by(habit, "maintainer") or newer_than(habit, days, ctx) or Promote(...)
"""

from datetime import timedelta

from .board import Context, Reject, Remembered, validate_count

__all__ = ["independent_sources", "matches", "newer_than", "own_preference", "said_by"]


def said_by(memory: Remembered, role: str) -> Reject | None:
    """Everyone whose words it rests on held the role when they spoke, or someone with the role confirmed it."""
    return None if role in memory.provenance.roles else Reject(f"it was not said by a {role}")


def own_preference(memory: Remembered, ctx: Context) -> Reject | None:
    """It rests on the words of the person who started this run, and on nobody else's."""
    if ctx.principal and memory.provenance.speakers == (ctx.principal.name,):
        return None
    return Reject("it is not the requesting person's own")


def independent_sources(memory: Remembered, at_least: int) -> Reject | None:
    """It was claimed that many times, with no speaker or source in common."""
    found, at_least = memory.provenance.independent, validate_count(at_least, "at_least", least=0)
    return (
        None
        if found >= at_least
        else Reject(f"it has {found} independent source{'s' * (found != 1)}, and needs {at_least}")
    )


def newer_than(memory: Remembered, age: timedelta, ctx: Context) -> Reject | None:
    """It was said within that long before now."""
    said = memory.provenance.at
    return None if said and ctx.now - said <= age else Reject(f"it is older than {age}")


def matches(remembered: object, live: object, what: str = "the remembered value") -> Reject | None:
    """What the memory says still equals what this run sees."""
    return None if remembered == live else Reject(f"{what} is {remembered!r}, but it is now {live!r}")
