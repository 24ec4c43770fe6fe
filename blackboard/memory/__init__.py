"""Observations and memories: the router, retrieval and policies."""

from ._doubts import doubt_about
from ._ending import Cascade, cascade
from ._files import read_text
from ._fork import Inherit, Receipt, Trait
from ._kinds import Conversation, Decision, Episode, Preference, Skill, Summary
from ._observing import Said
from ._policies import Policies, Retrieval, Screening
from ._reading import Reader, advice, by_id, candidates, in_force, own_turns
from ._router import Memory, cited_ids
from ._rows import View, is_live, live_at, load, matching, under
from ._writing import Claim, draft, remember, salvage

__all__ = [
    "Cascade",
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
    "cascade",
    "cited_ids",
    "doubt_about",
    "draft",
    "in_force",
    "is_live",
    "live_at",
    "load",
    "matching",
    "own_turns",
    "read_text",
    "remember",
    "salvage",
    "under",
]
