from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from blackboard import InputError
from blackboard.console._forms import form_for


class Place(BaseModel):
    city: str


class Trip(BaseModel):
    hotel: Place
    start: date
    at: datetime
    price: Decimal
    free_days: list[date] = []


GOOD = {"hotel.city": "Lyon", "start": "2030-01-31", "at": "2030-01-31 09:30", "price": "1.5"}


def filled(typed):
    form = form_for(Trip.model_json_schema())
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
