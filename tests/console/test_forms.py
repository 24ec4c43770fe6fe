from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from blackboard import InputError
from blackboard.console._forms import form_for
from blackboard.hosting._data import form_schema


class Place(BaseModel):
    city: str


class Trip(BaseModel):
    hotel: Place
    start: date
    at: datetime
    price: Decimal
    free_days: list[date] = []


GOOD = {"hotel.city": "Lyon", "start": "2030-01-31", "at": "2030-01-31 09:30", "price": "1.5"}


def filled(typed, cls=Trip, *start):
    form = form_for(form_schema(cls), *start)
    form.fill({f"field.{name}": text for name, text in typed.items()})
    return form


@pytest.mark.parametrize("wrong", [{"at": "0930"}, {"at": "20300131"}, {"start": "2030"}, {"start": "0"}])
def test_a_number_is_not_taken_for_a_time(wrong):
    with pytest.raises(InputError, match="such as 2030-01-31"):
        filled(GOOD | wrong).value()


def test_every_unreadable_field_is_named_at_once_by_its_path():
    with pytest.raises(
        InputError, match=r"hotel\.city: Fill.*start: Write.*at: Write.*price: Write a number"
    ):
        filled({"start": "31/01/2030", "at": "tomorrow", "price": "1,5"}).value()


def test_the_example_in_a_hint_is_accepted():
    example = filled({}).parts[-1].hint.removeprefix("JSON like ").partition(";")[0]
    assert Trip(**filled(GOOD | {"free_days": example}).value()).free_days == [date(2030, 1, 31)]


class Gift(BaseModel):
    paper: str = "plain"


class Parcel(BaseModel):
    gift: Gift | None = None
    to: Place | None = None
    tags: list[str] = Field(default_factory=lambda: ["urgent"])
    size: float | str = 1
    weight: float = Field(1, title="Weight in kg")
    delay: timedelta = timedelta(0)
    street: str = ""
    message: str = ""


def parts():
    return {part.key: part for part in filled({}, Parcel).parts}


@pytest.mark.parametrize(
    ("typed", "start", "gift"),
    [
        ({"gift": "include"}, None, {"paper": "plain"}),
        ({"gift": "omit", "to": "omit", "to.city": ""}, None, None),
        ({"gift": "omit"}, {"paper": "red"}, None),
        ({"gift": "include", "weight": "2"}, {"paper": "red"}, {"paper": "red"}),
    ],
)
def test_an_optional_section_has_a_switch(typed, start, gift):
    assert filled(typed, Parcel, {"gift": start}).value()["gift"] == gift


def test_what_was_typed_into_a_section_that_is_left_out_is_not_dropped():
    with pytest.raises(InputError, match="set to be left out"):
        filled({"to": "omit", "to.city": "Lyon"}, Parcel).value()


def test_a_factorys_default_is_shown_and_can_be_cleared():
    assert parts()["tags"].text == "urgent"
    assert filled({"tags": ""}, Parcel).value()["tags"] == []


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("size", "large", "large"),
        ("size", "2.5", 2.5),
        ("size", "007", "007"),
        ("size", "nan", "nan"),
        ("weight", ".5", 0.5),
        ("weight", " +5. ", 5),
        ("delay", "01:30:00", timedelta(minutes=90)),
        ("delay", "P2D ", timedelta(days=2)),
    ],
)
def test_what_is_typed_is_what_is_sent(name, text, value):
    assert getattr(Parcel(**filled({name: text}, Parcel).value()), name) == value


def test_a_field_has_its_title_its_hint_and_its_height():
    found = parts()
    assert (found["weight"].label, found["gift"].label) == ("Weight in kg", "gift")
    assert "01:30:00" in found["delay"].hint
    assert (found["street"].rows, found["message"].rows) == (1, 3)


class Sheet(BaseModel):
    text: str


def test_an_edit_keeps_the_characters_that_the_box_spells_out():
    start = {"text": "Teh,b\r\n\x1b1,2\r\n"}
    typed = filled({}, Sheet, start).parts[0].text.replace("Teh", "The")
    assert filled({"text": typed}, Sheet, start).value() == {"text": "The,b\r\n\x1b1,2\r\n"}


def test_an_edit_is_refused_where_a_hidden_character_and_its_spelling_both_occur():
    with pytest.raises(InputError, match="hidden characters"):
        filled({"text": "new"}, Sheet, {"text": "C:\\root\r\n"}).value()
