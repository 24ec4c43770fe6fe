"""Binding: what may fill an `Approved` parameter, and whether an earlier verdict would still be given."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from ..actions import Kind, PromotionSpec
from ..board import Classes, Entry, MigrationError, Packed, class_of, digest, same_value, unpack
from ..store import Tx, grants, requests
from ._grants import GrantProposal, standing_grant
from ._offers import Offer
from ._requests import latest, terms_of
from ._sources import Floor


def value_of(
    entry: Entry, cls: type[BaseModel], known: Classes | None = None, item: int | None = None
) -> Any:
    """A fresh copy each time, so that no step can change the board by mutating an argument.

    Every argument is bound here, and only an entry that the gate made can come back as an `Approved` value.
    """
    if entry.value is None:
        raise MigrationError(f"This run's {entry.slot} was erased or purged. Start a new run.")
    read = partial(unpack, base=cls, known=known, granted=entry.granted)
    if not isinstance(entry.value, list):
        return read(entry.value)
    if item is None:
        return [read(one) for one in entry.value]
    return read(entry.value[item])


def rule_version(spec: PromotionSpec, floor: Floor, doubt: str | None, disputes: Sequence[str] = ()) -> str:
    """Changes with the rule's code, classes or floor; and after the colon, with a doubt or a dispute that it heeds."""
    role = f"/{digest(spec.on_dispute)[:8]}" if spec.on_dispute else ""
    disputed = digest(*disputes)[:8] if spec.on_dispute and disputes else ""
    return f"{spec.code}/{floor[0]:d}/{floor[1]:g}{role}:{doubt or ''}{disputed}"


def rule_changed(earlier: str | None, now: str) -> bool:
    return now.partition(":")[0] != (earlier or "").partition(":")[0]


def must_judge_again(
    spec: PromotionSpec, earlier: str | None, now: str, *, granted: bool, used: bool, called_a_model: bool
) -> bool:
    """Whether a resumed run runs the rule again, given the rule's version when it gave its verdict and now.

    A version cannot cover everything that a rule reads. So before a grant is used, a rule that can safely be
    repeated is run again in any case.
    """
    if rule_changed(earlier, now):
        return True
    repeatable = not called_a_model and all(param.kind is not Kind.SERVICE for param in spec.params)
    return not used and (now != earlier or (granted and repeatable))


def request_stands(
    tx: Tx, id: str, offer: Offer, again: Packed | None = None, *, same_offer: bool = False
) -> bool:
    """An open request stands if the code would ask just that. A yes stands unless the code would now ask more.

    `again` is what the rule proposed on a second try. A field that it fills otherwise each time has not changed.
    With `same_offer`, the caller knows that the rule proposes what it did then.
    """
    shown = requests.find(tx, id).content.get("value")
    return (
        shown is not None and (same_offer or _would_give(offer, again, shown)) and _terms_stand(tx, id, offer)
    )


def _would_give(offer: Offer, again: Packed | None, earlier: Packed) -> bool:
    return same_value(earlier, offer.value if again is None else _without_chance(offer.value, again, earlier))


def _without_chance(first: Packed, second: Packed, earlier: Packed) -> Packed:
    """`first`, with the earlier value of each field in which it differs from `second`."""

    def merged(one: Any, two: Any, old: Any) -> Any:
        if all(isinstance(part, dict) for part in (one, two, old)) and one.keys() == two.keys() == old.keys():
            return {key: merged(one[key], two[key], old[key]) for key in one}
        return one if digest(one) == digest(two) else old

    return {**first, "data": merged(first["data"], second["data"], earlier["data"])}


def _terms_stand(tx: Tx, id: str, offer: Offer) -> bool:
    asked = terms_of(requests.find(tx, id))
    assert asked.proposal
    then = GrantProposal(**asked.proposal)
    if offer.proposal.heeds_disputes and not set(offer.proposal.disputes) <= set(then.disputes):
        return False
    if latest(tx, id).state == "open":
        return offer.ask is not None and asked.who == offer.ask.who and then.ttl == offer.proposal.ttl
    return offer.ask is None or asked.who.satisfies(offer.ask.who)


def grant_stands(tx: Tx, id: str, offer: Offer, again: Packed | None = None) -> bool:
    """For a grant that its run got without asking: by rule, or from a standing yes."""
    granted = grants.find(tx, id).value
    if granted is None or not _would_give(offer, again, granted):
        return False
    return offer.ask is None or id == standing_grant(tx, offer.proposal, id)


def typed(entry: Entry, classes: Classes) -> Any:
    """An entry's value, as the class that it was stored as."""
    if not entry.value:
        return entry.value
    declared = (classes.get(name) for name in map(_class_name, entry.facts))
    base = next(filter(None, declared), None)
    values = [
        unpack(one, base or class_of(one), classes, granted=entry.granted)
        for one in (entry.value if isinstance(entry.value, list) else [entry.value])
    ]
    return values if isinstance(entry.value, list) else values[0]


def _class_name(fact: str) -> str:
    name = re.sub(r"@[^\]]*$", "", fact)
    return name[5:-1] if name.startswith("list[") else name
