"""The lines of `blackboard chat` that are for the terminal, and not for the agent."""

import re

from ..board import InputError, within
from ..hosting import memory_desk, rule_desk
from ..hosting._desk import Desk
from ._rule_commands import describe_rules, describe_standing, patterns_in

HELP = """/rules      List the rules that hold here.
/forbid     Give one: /forbid edit path=migrations/** Never touch migrations
/standing   List the yeses that you gave with "always".
/lift ID    End a rule or a standing yes."""
_PATTERN = re.compile(r"""([\w.]+=)(?:"([^"]*)"|'([^']*)'|(\S*))\s*""")


def carry_out(desk: Desk, scope: str, line: str) -> str | None:
    """What to show. None if the line is a message, as one that starts with a path may be."""
    word, _, rest = " ".join(line.split(maxsplit=1)).partition(" ")
    match word.lower():
        case "/help":
            return HELP
        case "/rules":
            return describe_rules([one for one in rule_desk.rules(desk) if within(scope, one.scope)])
        case "/standing":
            return describe_standing([one for one in rule_desk.standing(desk) if within(scope, one.scope)])
        case "/forbid":
            return _forbid(desk, scope, rest)
        case "/lift":
            if not (id := rest.strip()):
                raise InputError("Say what to lift: /lift ID. /rules and /standing show the ids.")
            was_over = memory_desk.revoke(desk, id, "lifted in a chat", dry_run=False).already
            return f"{id} had ended already." if was_over else f"{id} is lifted."
    return None


def _forbid(desk: Desk, scope: str, text: str) -> str:
    tool, _, rest = " ".join(text.split(maxsplit=1)).partition(" ")
    if not tool:
        raise InputError("Name the tool, as in: /forbid edit path=migrations/** Never touch migrations")
    pairs = []
    while found := _PATTERN.match(rest):
        pairs.append("".join(filter(None, found.groups())))
        rest = rest[found.end() :]
    statement = rest.strip() or f"Never call {text.strip()}"
    return describe_rules([rule_desk.forbid(desk, scope, statement, tool, patterns_in(pairs))])
