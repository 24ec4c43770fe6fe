"""Observations and memories: the router, retrieval and policies."""

from ._doubts import doubt_about
from ._ending import Cascade, cascade
from ._files import read_text
from ._fork import Inherit, Receipt, Trait
from ._kinds import Conversation, Decision, Episode, Preference, Skill, Summary
from ._observing import Said
from ._overview import End, as_they_stand, end_of, heirs_of, holder_of, look_through, versions_of
from ._past import Moment, as_it_was, candidate_then, claims_then, descendants_of, witnesses_of
from ._policies import Policies, Progress, Retrieval, Screening
from ._reading import (
    Candidates,
    Reader,
    Relevant,
    advice,
    by_id,
    count_by_authority,
    in_force,
    own_turns,
    relevant,
    said_before,
)
from ._rivals import MOST_DISPUTES, disputes
from ._router import Memory
from ._rows import View, is_live
from ._search import Search
from ._supports import rename_speaker
from ._syncing import note_revocation
from ._threads import add_reply, add_request, as_messages, effect_calls_in_thread, under_floor, weakest_advice
from ._writer import Writer
from ._writing import Claim, cited_ids, remember, rewrite_on_remaining_supports

__all__ = [
    "MOST_DISPUTES",
    "Candidates",
    "Cascade",
    "Claim",
    "Conversation",
    "Decision",
    "End",
    "Episode",
    "Inherit",
    "Memory",
    "Moment",
    "Policies",
    "Preference",
    "Progress",
    "Reader",
    "Receipt",
    "Relevant",
    "Retrieval",
    "Said",
    "Screening",
    "Search",
    "Skill",
    "Summary",
    "Trait",
    "View",
    "Writer",
    "add_reply",
    "add_request",
    "advice",
    "as_it_was",
    "as_messages",
    "as_they_stand",
    "by_id",
    "candidate_then",
    "cascade",
    "cited_ids",
    "claims_then",
    "count_by_authority",
    "descendants_of",
    "disputes",
    "doubt_about",
    "effect_calls_in_thread",
    "end_of",
    "heirs_of",
    "holder_of",
    "in_force",
    "is_live",
    "look_through",
    "note_revocation",
    "own_turns",
    "read_text",
    "relevant",
    "remember",
    "rename_speaker",
    "rewrite_on_remaining_supports",
    "said_before",
    "under_floor",
    "versions_of",
    "weakest_advice",
    "witnesses_of",
]
