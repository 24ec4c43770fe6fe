"""The gate: it rules on calls and candidates, and keeps the grants and requests that follow."""

from . import _proposed_calls
from ._answers import admit, answer, decide
from ._binding import (
    confirmation_stands,
    grant_stands,
    must_judge_again,
    old_request_stands,
    request_stands,
    rule_changed,
    rule_version,
    value_of,
)
from ._candidates import STANDING_YES, Floor, Offer, Ruling, checked_verdict, offer_for, rule_on
from ._erasure import erase
from ._grants import Proposal, dead_grants, end_grant, memories_behind, write_grant
from ._path import ends_run, facts_made, failure_counts, may_overlap
from ._proposed_calls import Ask, guard_verdict, people_to_ask
from ._requests import (
    Answer,
    Reply,
    Request,
    Terms,
    answer_to,
    ask,
    close,
    describe,
    latest,
    replies_to,
    terms_of,
)
from ._revocation import revoke, scope_of

__all__ = [
    "STANDING_YES",
    "Answer",
    "Ask",
    "Floor",
    "Offer",
    "Proposal",
    "Reply",
    "Request",
    "Ruling",
    "Terms",
    "_proposed_calls",
    "admit",
    "answer",
    "answer_to",
    "ask",
    "checked_verdict",
    "close",
    "confirmation_stands",
    "dead_grants",
    "decide",
    "describe",
    "end_grant",
    "ends_run",
    "erase",
    "facts_made",
    "failure_counts",
    "grant_stands",
    "guard_verdict",
    "latest",
    "may_overlap",
    "memories_behind",
    "must_judge_again",
    "offer_for",
    "old_request_stands",
    "people_to_ask",
    "replies_to",
    "request_stands",
    "revoke",
    "rule_changed",
    "rule_on",
    "rule_version",
    "scope_of",
    "terms_of",
    "value_of",
    "write_grant",
]
