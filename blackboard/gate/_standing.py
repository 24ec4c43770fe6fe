"""Yeses that outlive their call: a standing yes, and a yes that vouches for a value in a conversation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..board import Authority, Packed, digest, moment, to_json
from ..store import Edge, Tx, below, grants, link_each, person
from ..store.grants import StoredGrant
from ..store.requests import Vote
from ._grants import GrantProposal
from ._precedents import StandingYes
from ._proposed_calls import FLOOR_KEY
from ._rulings import StandingOffer

_TYPE = "blackboard:StandingYes"


@dataclass(frozen=True)
class Place:
    """Where a call is made."""

    agent: str
    tool: str
    scope: str
    conversation: str
    """Its thread's key, or with no thread its run's id."""
    requester: str | None
    """Their node."""

    def standing(self, key: str) -> str:
        """A guard's offer holds in the scope, and a floor's in the conversation."""
        return digest(self.agent, self.tool, self.scope, key, self.conversation if key == FLOOR_KEY else "")

    def value_node(self, value: str, only_for: str | None = None) -> str:
        return f"val_{digest(self.scope, self.conversation, value, only_for)[:32]}"


def standing_yeses(tx: Tx, place: Place, offers: Mapping[str, float | None]) -> list[StandingYes]:
    """`offers` has the `ttl` of each key today. An older yes does not count."""
    found = []
    for key, ttl in offers.items():
        for grant in grants.standing(tx, place.standing(key)):
            data = grant.value["data"] if grant.value else {}
            recent = grant.state_at(tx.now) == "live" and (ttl is None or grant.created + ttl > tx.now)
            if recent and data.get("only_for") in (None, place.requester):
                found.append(StandingYes(grant.id, key, data.get("sources", ())))
    return found


def offered(place: Place, offers: Iterable[StandingOffer]) -> list[dict[str, Any]]:
    """For a request's terms, which hold no words."""
    return [
        {"standing": place.standing(one.key), "ttl": one.ttl, "sources": list(one.sources), "role": one.role}
        for one in offers
    ]


def standing_proposals(
    proposal: GrantProposal,
    offers: Sequence[Mapping[str, Any]],
    texts: Sequence[str],
    votes: Sequence[Vote],
    terms: tuple[str | None, str | None],
) -> list[tuple[GrantProposal, Packed]]:
    """The grants that "always" makes. `terms` has the role that was asked, and the node of the run's requester.

    A floor is waived only by those whom it would have asked, and by a requester only for their own runs.
    """
    role, requester = terms
    by_an_owner = any(vote["authority"] == Authority.OWNER for vote in votes)
    by_requester = any(person(vote["by"]) == requester for vote in votes)
    found = []
    for offer, text in zip(offers, texts, strict=True):
        data: dict[str, Any] = {"covers": text}
        if offer["sources"]:
            data["sources"] = offer["sources"]
            if not (by_an_owner or (role and offer["role"] == role)):
                if not by_requester:
                    continue
                data["only_for"] = requester
        value: Any = {"type": _TYPE, "data": data}
        found.append((replace(proposal, standing=offer["standing"], ttl=offer["ttl"]), value))
    return found


def note_agreed(tx: Tx, place: Place, values: Iterable[str], grant: str, *, as_requester: bool) -> None:
    """A yes that a requester could give only because the run was theirs vouches only in their runs."""
    only_for = (
        place.requester if as_requester and grants.find(tx, grant).authority < Authority.OWNER else None
    )
    link_each(tx, [(place.value_node(value, only_for), grant) for value in values], Edge.VOUCHES)


def yes_to_value(tx: Tx, place: Place, value: str) -> StoredGrant | None:
    """A person's live yes to a call with this marked value, in the same conversation."""
    nodes = [place.value_node(value), place.value_node(value, place.requester)]
    found = grants.among(tx, [edge.child for edge in below(tx, nodes)])
    return next((grant for grant in found if grant.state_at(tx.now) == "live"), None)


@dataclass(frozen=True)
class StandingGrant:
    """A yes that also covers later calls or runs. Pass its `id` to `rt.revoke` to end it.

    Attributes:
        id: The grant's id.
        step: The tool, action or promotion that it was given to.
        covers: What it covers, as its approver was told.
        scope: Where it holds.
        approvers: Who gave it.
        given: When.
        expiry: When it ends by itself, if it does.
    """

    id: str
    step: str
    covers: str
    scope: str
    approvers: tuple[str, ...]
    given: datetime
    expiry: datetime | None


def standing_grants(tx: Tx, scope: str | None) -> list[StandingGrant]:
    return [
        StandingGrant(
            grant.id,
            grant.rule,
            _covers(grant.value),
            grant.scope,
            tuple(filter(None, grant.approvers)),
            moment(grant.created),
            None if grant.expires is None else moment(grant.expires),
        )
        for grant in grants.all_standing(tx, scope)
    ]


def _covers(value: Packed | None) -> str:
    if value and value["type"] == _TYPE:
        return str(value["data"]["covers"])
    return f"{value['type']} {to_json(value['data'])}" if value else ""
