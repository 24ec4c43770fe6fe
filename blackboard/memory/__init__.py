"""Observations and memories, and the policies and models that shape them."""

from ..board import Conversation
from ._inheritance import Inherit, Receipt, Trait
from ._kinds import Decision, Episode, Fact, Preference, Prohibition, Skill, Summary
from ._lessons import Lesson
from ._memory import Memory
from ._observations import Said
from ._policies import Policies, Retrieval, Screening

__all__ = [
    "Conversation",
    "Decision",
    "Episode",
    "Fact",
    "Inherit",
    "Lesson",
    "Memory",
    "Policies",
    "Preference",
    "Prohibition",
    "Receipt",
    "Retrieval",
    "Said",
    "Screening",
    "Skill",
    "Summary",
    "Trait",
]
