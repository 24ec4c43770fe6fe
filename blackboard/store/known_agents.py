"""The `known_agents` table: each agent's tools and kinds of rule, for code that has not loaded the agent."""

import json
from typing import Any

from sqlalchemy import select

from ..board import to_json
from ._database import Tx
from .tables import agents

_ALL = select(agents)


def read(tx: Tx) -> dict[str, Any]:
    return {row.name: json.loads(row.facts) for row in tx.all(_ALL)}


def put(tx: Tx, name: str, facts: Any) -> None:
    new = tx.dialect.insert(agents).values(name=name, facts=to_json(facts))
    tx.run(new.on_conflict_do_update(index_elements=[agents.c.name], set_={"facts": to_json(facts)}))
