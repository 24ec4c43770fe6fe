"""The gate, grants, requests, revocation and erasure."""

from ._answers import answer, decide
from ._gate import (
    Offer,
    Ruling,
    checked,
    grant_stands,
    offer_for,
    old_request_stands,
    request_stands,
    rule_on,
)
from ._grants import Proposal, dead_grants, end_grant, find_grant, memories_behind
from ._requests import (
    Request,
    RequestKind,
    Terms,
    ask,
    close,
    describe,
    find,
    latest,
    open_requests,
    state_of,
    terms_of,
)
from ._undoing import erase, revoke, scope_of

__all__ = [
    "Offer",
    "Proposal",
    "Request",
    "RequestKind",
    "Ruling",
    "Terms",
    "answer",
    "ask",
    "checked",
    "close",
    "dead_grants",
    "decide",
    "describe",
    "end_grant",
    "erase",
    "find",
    "find_grant",
    "grant_stands",
    "latest",
    "memories_behind",
    "offer_for",
    "old_request_stands",
    "open_requests",
    "request_stands",
    "revoke",
    "rule_on",
    "scope_of",
    "state_of",
    "terms_of",
]
