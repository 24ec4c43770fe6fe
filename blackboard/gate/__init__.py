"""The gate: it rules on calls and candidates, and keeps the grants and requests that follow."""

from . import _proposed_calls
from ._answers import admit, answer, call_answer, decide
from ._binding import grant_stands, must_judge_again, request_stands, rule_changed, rule_version, value_of
from ._candidates import Circumstances, Proposing, checked_verdict, rule_on_candidate
from ._erasure import erase
from ._grants import GrantProposal, dead_grants, end_grant, memories_behind, write_grant
from ._offers import Acted, Offer, act_on, offer_for
from ._path import ends_run, facts_made, failure_counts, may_overlap
from ._proposed_calls import (
    CallAnswer,
    GuardVerdict,
    confirm_verdicts,
    guard_verdict,
    one_for_each_role,
    rule_on_call,
    rule_on_list,
)
from ._requests import (
    Answer,
    Reply,
    Request,
    Terms,
    answer_to,
    close,
    describe,
    latest,
    open_request,
    proposed_value,
    replies_to,
    terms_of,
)
from ._revocation import revoke, scope_of
from ._rulings import Ask, InDoubt, Ruling, SaidNo, Who
from ._sources import Floor, Source, sources_of_a_call, weakest

__all__ = [
    "Acted",
    "Answer",
    "Ask",
    "CallAnswer",
    "Circumstances",
    "Floor",
    "GrantProposal",
    "GuardVerdict",
    "InDoubt",
    "Offer",
    "Proposing",
    "Reply",
    "Request",
    "Ruling",
    "SaidNo",
    "Source",
    "Terms",
    "Who",
    "_proposed_calls",
    "act_on",
    "admit",
    "answer",
    "answer_to",
    "call_answer",
    "checked_verdict",
    "close",
    "confirm_verdicts",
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
    "one_for_each_role",
    "open_request",
    "proposed_value",
    "replies_to",
    "request_stands",
    "revoke",
    "rule_changed",
    "rule_on_call",
    "rule_on_candidate",
    "rule_on_list",
    "rule_version",
    "scope_of",
    "sources_of_a_call",
    "terms_of",
    "value_of",
    "weakest",
    "write_grant",
]
