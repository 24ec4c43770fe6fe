"""A run's entry in the dated journal of episodes."""

from ..board import Authority
from ..memory._claims import Claim, remember
from ..memory._kinds import Episode
from ..store import UNFINISHED, Tx
from ._outcomes import Ending
from .journal import State


def write_episode(tx: Tx, run_id: str, agent: str, scope: str, ending: Ending, state: State) -> None:
    """Remember what the run did. An episode names steps and holds no values, so the board stays private."""
    if ending.status not in UNFINISHED:
        actions = list(dict.fromkeys(state.actions))
        statement = f"{agent} ended {ending.status} after {', '.join(actions) or 'no action'}"
        episode = Episode(
            statement=statement, run_id=run_id, agent=agent, status=ending.status.value, actions=actions
        )
        remember(tx, Claim(episode, scope=scope, subject=agent, ceiling=Authority.AGENT, run_id=run_id))
