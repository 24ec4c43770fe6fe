"""What people and webhooks send is refused only for a real mistake, and containers keep their bounds."""

from collections import defaultdict, deque
from typing import Any

import pytest
from pydantic import BaseModel, create_model

from blackboard import File, InputError
from blackboard.board import pack, unpack, validated


def with_optional(name):
    return create_model("Payload", **{name: (Any, None)})


@pytest.mark.parametrize(
    ("key", "field"),
    [
        ("created_at", "created_by"),
        ("updated_at", "created_at"),
        ("user_id", "user_ip"),
        ("address1", "address2"),
        ("account", "amount"),
        ("date", "rate"),
        ("min_price", "max_price"),
        ("email_verified", "email"),
    ],
)
def test_an_extra_key_that_is_another_name_is_ignored(key, field):
    assert validated(with_optional(field), {key: 1}).model_fields_set == set()


@pytest.mark.parametrize(
    ("key", "field"),
    [
        ("craeted_by", "created_by"),
        ("createdBy", "created_by"),
        ("Amount", "amount"),
        ("amont", "amount"),
        ("amounts", "amount"),
        ("amoumt", "amount"),
        ("dryrun", "dry_run"),
        ("cpa", "cap"),
    ],
)
def test_a_misspelt_key_is_refused(key, field):
    with pytest.raises(InputError, match=f"Did you mean '{field}'"):
        validated(with_optional(field), {key: 1})


class Window(BaseModel):
    recent: deque[int] = deque()
    by_name: dict[str, deque[bytes]] = {}
    anything: Any = None
    counts: defaultdict[str, int] = defaultdict(int)


def test_a_deque_keeps_its_maxlen():
    window = Window(recent=deque([1], 3), by_name={"a": deque([b"\xff"], 1)}, anything=deque(maxlen=0))
    copy = unpack(pack(window), Window)
    assert copy == window
    assert (copy.recent.maxlen, copy.by_name["a"].maxlen, copy.anything.maxlen) == (3, 1, 0)


def test_a_defaultdict_whose_default_would_change_is_refused():
    assert unpack(pack(Window(counts=defaultdict(lambda: 0))), Window).counts["new"] == 0
    with pytest.raises(InputError, match="default_factory"):
        pack(Window(counts=defaultdict(lambda: 5)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_reads_the_same_however_it_was_saved(encoding):
    assert File("Grüße".encode(encoding)).text == "Grüße"
