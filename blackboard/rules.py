"""Small checks from which to build a promotion rule.

Each takes a memory and returns a `Reject`, or None if it passes, so they chain with `or`:

    return said_by(habit, "maintainer") or newer_than(habit, days, ctx) or Promote(...)
"""

from datetime import timedelta

from .board import Context, Reject, Remembered, validate_count

__all__ = ["independent_sources", "matches", "newer_than", "own_preference", "said_by"]


def said_by(memory: Remembered, role: str) -> Reject | None:
    """Require that a memory comes from people with a role.

    Args:
        memory: The memory that the promotion was given.
        role: Every speaker must have held it when they spoke, or else someone with it must have confirmed the memory.

    Returns:
        None if so, and otherwise a `Reject`. Write `return said_by(memory, "finance") or Promote(...)`.
    """
    if role in memory.provenance.roles:
        return None
    return Reject(f"it was not said by a {role}")


def own_preference(memory: Remembered, ctx: Context) -> Reject | None:
    """Require that a memory rests on the words of the person who started this run, and on nobody else's.

    Args:
        memory: The memory that the promotion was given.
        ctx: The promotion's `Context`.

    Returns:
        None if so, and otherwise a `Reject`.
    """
    if ctx.principal and memory.provenance.speakers == (ctx.principal.name,):
        return None
    return Reject("it is not the requesting person's own")


def independent_sources(memory: Remembered, at_least: int) -> Reject | None:
    """Require that a claim was made several times, with no speaker or source in common.

    Args:
        memory: The memory that the promotion was given.
        at_least: How many times.

    Returns:
        None if so, and otherwise a `Reject`.
    """
    found = memory.provenance.independent
    at_least = validate_count(at_least, "at_least", least=0)
    if found >= at_least:
        return None
    return Reject(f"it has {found} independent source{'s' * (found != 1)}, and needs {at_least}")


def newer_than(memory: Remembered, age: timedelta, ctx: Context) -> Reject | None:
    """Require that a memory is recent.

    Args:
        memory: The memory that the promotion was given.
        age: How long ago it may have been said.
        ctx: The promotion's `Context`.

    Returns:
        None if so, and otherwise a `Reject`.
    """
    said = memory.provenance.at
    if said and ctx.now - said <= age:
        return None
    return Reject(f"it is older than {age}")


def matches(remembered: object, live: object, what: str = "the remembered value") -> Reject | None:
    """Require that what a memory says still equals what this run sees.

    Args:
        remembered: The value in the memory.
        live: The value in the run.
        what: What to call the value in the reason.

    Returns:
        None if they are equal, and otherwise a `Reject`.
    """
    if remembered == live:
        return None
    return Reject(f"{what} is {remembered!r}, but it is now {live!r}")
