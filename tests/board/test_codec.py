import enum
import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainSerializer,
    SecretStr,
    create_model,
    field_validator,
    model_validator,
)

from blackboard import AuthorityError, InputError, MigrationError
from blackboard.board import _codec, pack, unpack
from blackboard.board._flat import flat_fields
from tests.support import A, Habit, Pass, Value


class Colour(enum.Enum):
    RED = "red"


class Wider(Value):
    extra: int


def holding(hint, value, **field):
    return create_model("Holder", it=(hint, Field(**field)))(**{field.get("alias", "it"): value})


@pytest.mark.parametrize(
    "value",
    [
        holding(set[str], {"b", "a", "c"}),
        holding(dict[int, tuple[Decimal, Colour]], {2: (Decimal("1.10"), Colour.RED), 1: (0, "red")}),
        holding(datetime, datetime(2030, 1, 1, tzinfo=UTC), strict=True),
        holding(float, float("inf")),
        holding(int, 1, alias="It"),
        holding(Value, Wider(extra=3)),
        holding(dict[str, list[Value]], {"k": [A(), Wider(extra=3)]}),
        holding(Any, {"type": "Pass", "data": {}, "nested": [[[], "Pass"]]}),
    ],
)
def test_a_value_reads_back_equal(value):
    assert unpack(json.loads(json.dumps(pack(value))), type(value)) == value


class Size(enum.StrEnum):
    LARGE = "large"


@dataclass(frozen=True)
class Scan:
    page: bytes


BERLIN, PNG = ZoneInfo("Europe/Berlin"), b"\x89PNG\r\n\x1a\n\xff"


@pytest.mark.parametrize(
    "value",
    [
        holding(datetime, datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=BERLIN), strict=True),
        holding(dict[str, list[datetime]], {"k": [datetime(2030, 1, 1, tzinfo=BERLIN)]}),
        holding(datetime, datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=1), "CET"))),
        holding(time, time(9, tzinfo=BERLIN)),
        holding(bytes, PNG, max_length=9),
        holding(tuple[bytes, bytes, Scan], (PNG, b"iVBORw==", Scan(PNG))),
        holding(Value, create_model("Photo", __base__=Value, data=(bytes, ...))(data=PNG)),
        holding(dict[str, Any], {"at": (1, (2, [3])), "size": Size.LARGE}),
    ],
)
def test_zones_binary_data_tuples_and_enums_read_back_exactly(value):
    assert repr(unpack(json.loads(json.dumps(pack(value))), type(value))) == repr(value)


class Seasonal(tzinfo):
    def utcoffset(self, at):
        return timedelta(hours=at.month > 6)

    def dst(self, at):
        return None


@pytest.mark.parametrize(
    "value",
    [
        holding(datetime, datetime(2030, 1, 1, tzinfo=Seasonal())),
        holding(dict[datetime, int], {datetime(2030, 1, 1, tzinfo=BERLIN): 1}),
    ],
)
def test_a_time_zone_that_cannot_be_kept_is_refused(value):
    with pytest.raises(InputError, match="time zone"):
        pack(value)


def test_sets_are_stored_in_order():
    assert pack(holding(set[str], set("hgfedcba")))["data"]["it"] == list("abcdefgh")


@pytest.mark.parametrize("value", [Pass(), holding(Any, [{"k": Pass()}]), holding(BaseModel, Pass())])
def test_an_approval_is_refused_at_any_depth(value):
    with pytest.raises(AuthorityError, match="only from the gate"):
        pack(value)


class Doubling(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def double(cls, n):
        return 2 * n


@pytest.mark.parametrize(
    "value",
    [
        holding(SecretStr, "s"),
        holding(Any, object()),
        Doubling(n=1),
        holding(int, 1, exclude=True, default=0),
        A(text="x" * 17_000_000),
    ],
    ids=["secret", "object", "unstable", "excluded", "huge"],
)
def test_what_would_not_read_back_is_refused_with_a_remedy(value):
    with pytest.raises(InputError, match=r"cannot be stored.*Injected"):
        pack(value)


def test_a_moved_or_defaulted_class_loads_and_any_other_change_says_how_to_migrate():
    stored = pack(create_model("Order", n=(int, ...))(n=1))
    assert unpack(stored, create_model("Order", __module__="moved", n=(int, ...), m=(int, 2))).m == 2
    for changed in (create_model("Order", n=(int, ...), m=(int, ...)), create_model("Order")):
        with pytest.raises(MigrationError, match=r"Order no longer fits.*model_validator"):
            unpack(stored, changed)
    with pytest.raises(MigrationError, match='__stored_name__ = "Order"'):
        unpack(stored, A)

    class Purchase(BaseModel):
        __stored_name__ = "Order"
        count: int

        @model_validator(mode="before")
        @classmethod
        def upgrade(cls, data):
            return {"count": data["n"]} if "n" in data else data

    assert unpack(stored, Purchase).count == 1


def test_no_payload_can_fill_in_provenance():
    claimed = {"authority": 3, "confidence": 1}
    habit = Habit.model_validate({"statement": "s", "provenance": claimed, "_provenance": claimed})
    assert (habit.provenance.authority, habit.provenance.confidence) == (0, 0)


def test_unset_fields_stay_unset():
    value = holding(list[A], [A(n=0), A(text="x")])
    assert unpack(pack(value), type(value)).model_dump(exclude_unset=True) == {
        "it": [{"n": 0}, {"text": "x"}]
    }


@pytest.mark.parametrize(
    "value", [holding(dict, {1: "a"}), holding(Any, Decimal(1)), holding(str | Colour, Colour.RED)]
)
def test_a_value_that_would_change_type_is_refused(value):
    with pytest.raises(InputError, match=r"Holder\.it would come back as str"):
        pack(value)


class Flat(BaseModel):
    text: str = ""
    n: int = 0
    share: float | None = None
    tags: list[str] = []


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"text": "東京", "tags": ["a"]},
        {"n": 2**70},
        {"n": True},
        {"n": "7"},
        {"share": 1},
        {"text": "\ud800"},
        {"tags": ("a",)},
        {"share": math.nan},
    ],
)
def test_a_flat_model_is_stored_or_refused_just_as_any_other(monkeypatch, fields):
    def stored():
        try:
            return json.dumps(pack(Flat.model_construct(**fields)))
        except InputError as error:
            return str(error)

    quick = stored()
    monkeypatch.setattr(_codec, "flat_data", lambda value: None)
    monkeypatch.setattr(_codec, "flat_fields", lambda cls: None)
    assert quick == stored()


@pytest.mark.parametrize(
    "field",
    [
        Annotated[int, Field(ge=0)],
        Annotated[int, Field(alias="m")],
        Annotated[int, Field(exclude=True)],
        Annotated[int, AfterValidator(abs)],
        Annotated[int, PlainSerializer(str)],
        Any,
        Flat,
    ],
)
def test_a_model_that_could_change_a_value_is_not_flat(field):
    assert flat_fields(Flat) is not None and flat_fields(create_model("Other", n=(field, ...))) is None
