"""The gate, grants, requests, revocation and erasure."""

from ._gate import Ruling, checked, rule_on
from ._grants import Proposal, dead_grants, grant_value, memories_behind
from ._requests import (
    Request,
    RequestKind,
    Terms,
    answer,
    ask,
    close,
    decide,
    describe,
    find,
    open_requests,
    state_of,
    terms_of,
)
from ._undoing import erase, revoke, scope_of

__all__ = [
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
    "erase",
    "find",
    "grant_value",
    "memories_behind",
    "open_requests",
    "revoke",
    "rule_on",
    "scope_of",
    "state_of",
    "terms_of",
]
