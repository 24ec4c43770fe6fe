"""The lines of `blackboard chat` that are for the terminal, and not for the agent."""

import re

from ..actions import graph_of
from ..board import InputError, Record, within
from ..hosting import memory_desk, rule_desk
from ..hosting._desk import Desk
from ..memory._known_rules import idle_among
from ..memory._prohibitions import Ban
from ..runtime._outlines import outline
from ._rule_commands import describe_rules, describe_standing, patterns_in

HELP = """/memory     List what has been learned from you.
/forget ID  Erase one of those.
/undo       Take back what was last learned or forgotten.
/rules      List the rules that hold here.
/forbid     Give one: /forbid edit path=migrations/** Never touch migrations
/standing   List the yeses that you gave with "always".
/confirm ID Put a rule that is in doubt back in force.
/lift ID    End a rule or a standing yes."""
_PATTERN = re.compile(r"""([\w.]+=)(?:"([^"]*)"|'([^']*)'|(\S*))\s*""")


def carry_out(desk: Desk, scope: str, line: str, changes: list[Record]) -> str | None:
    """What to show. None if the line is a message, as one that starts with a path may be. /undo empties `changes`."""
    word, _, rest = " ".join(line.split(maxsplit=1)).partition(" ")
    match word.lower():
        case "/help":
            return HELP
        case "/memory":
            known = desk.rt.memory.about(desk.name, scope=scope)
            return (
                "\n".join(f"{one.id}  {_one_line(one)}" for one in known)
                or "Nothing has been learned from you."
            )
        case "/forget":
            return _forget(desk, scope, rest.strip())
        case "/undo":
            return _undo(desk, scope, changes)
        case "/rules":
            return describe_rules([one for one in rule_desk.rules(desk) if within(scope, one.scope)])
        case "/standing":
            return describe_standing([one for one in rule_desk.standing(desk) if within(scope, one.scope)])
        case "/forbid":
            return _forbid(desk, scope, rest)
        case "/confirm":
            return describe_rules([memory_desk.confirm(desk, rest.strip())[0]])
        case "/lift":
            if not (id := rest.strip()):
                raise InputError("Say what to lift: /lift ID. /rules and /standing show the ids.")
            was_over = memory_desk.revoke(desk, id, "lifted in a chat", dry_run=False).already
            return f"{id} had ended already." if was_over else f"{id} is lifted."
    if re.fullmatch(r"/[a-z]+", word):
        raise InputError(
            f"There is no command {word}, and nothing was sent. See /help, or put a word before it."
        )
    return None


def _one_line(record: Record) -> str:
    return " ".join(record.text.split())


def _forget(desk: Desk, scope: str, id: str) -> str:
    record = next((one for one in desk.rt.memory.about(desk.name, scope=scope) if one.id == id), None)
    if record is None:
        unknown = f"Nothing that was learned from you has the id {id!r}. " if id else ""
        raise InputError(f"{unknown}Say what to erase: /forget ID. /memory shows the ids.")
    by = desk.acting(record.scope)
    if is_a_rule := any(rule.id == id for rule in rule_desk.rules(desk)):
        # A rule that was only erased would be in doubt.
        desk.rt.memory.undo(id, by=by)
    desk.rt.erase(record=id, by=by)
    return f"{'Lifted and forgot' if is_a_rule else 'Forgot'}: {_one_line(record)}"


def _undo(desk: Desk, scope: str, changes: list[Record]) -> str:
    lines = []
    while changes:
        change = changes.pop()
        again = desk.rt.memory.undo(change, by=desk.acting(scope))
        if change.state != "erased":
            lines.append(f"Taken back: {_one_line(change)}")
        if again:
            lines.append(f"Remembered again: {_one_line(again)}")
    return "\n".join(lines) or "There is nothing to undo. /memory lists what has been learned."


def _forbid(desk: Desk, scope: str, text: str) -> str:
    tool, _, rest = " ".join(text.split(maxsplit=1)).partition(" ")
    if not tool:
        raise InputError("Name the tool, as in: /forbid edit path=migrations/** Never touch migrations")
    pairs = []
    while found := _PATTERN.match(rest):
        pairs.append("".join(filter(None, found.groups())))
        rest = rest[found.end() :]
    if re.match(r"\S*[/*]", rest):
        raise InputError(f"Say which argument {rest.split()[0]} is for, as in path={rest.split()[0]}")
    tools = [pair for agent in desk.agents.values() for pair in outline(graph_of(agent)).tools.items()]
    if idle := idle_among(tools, Ban(tool, patterns_in(pairs))):
        known = "; ".join(f"{name}({', '.join(arguments)})" for name, arguments in tools)
        raise InputError(f"Nothing was forbidden, since {idle}. The tools are: {known or 'none'}.")
    statement = rest.strip() or f"Never call {text.strip()}"
    return describe_rules([rule_desk.forbid(desk, scope, statement, tool, patterns_in(pairs))])
