"""Observations and memories: the router, retrieval and policies."""

from ._files import read_text
from ._fork import Inherit, Receipt, Trait
from ._kinds import Conversation, Decision, Episode, Preference, Skill, Summary
from ._policies import Policies, Retrieval, Screening
from ._reading import Reader, advice, by_id, candidates, own_turns
from ._router import Memory
from ._rows import View, is_live, live_at, load, matching, under
from ._supports import weaken
from ._writing import Claim, Said, remember, salvage

__all__ = [
    "Claim",
    "Conversation",
    "Decision",
    "Episode",
    "Inherit",
    "Memory",
    "Policies",
    "Preference",
    "Reader",
    "Receipt",
    "Retrieval",
    "Said",
    "Screening",
    "Skill",
    "Summary",
    "Trait",
    "View",
    "advice",
    "by_id",
    "candidates",
    "is_live",
    "live_at",
    "load",
    "matching",
    "own_turns",
    "read_text",
    "remember",
    "salvage",
    "under",
    "weaken",
]
