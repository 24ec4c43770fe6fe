"""Tools as people write them: their docstrings, parameter names and results."""

import json
import sqlite3
from collections import namedtuple
from contextlib import closing

import numpy
import pytest
from pydantic import BaseModel

from blackboard import Agent, DefinitionError, Image, InputError
from blackboard.testing import FakeContext, ScriptedModel
from tests.models.servers import PNG
from tests.support import step


def called(tool, **arguments):
    """The tool's definition, and its result, as the model gets them."""
    model = ScriptedModel(ScriptedModel.call(tool.__name__, **arguments), "done")
    FakeContext(model).llm.text("go", tools=[tool])
    return model.requests[0].tools[0], model.requests[1].turns[-1]


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city: Its English name.",
        ":param city: Its English name.",
        "Parameters\n----------\ncity : str\n    Its English name.",
    ],
)
def test_a_docstring_describes_the_parameters_in_the_schema(section):
    def weather(city: str) -> str:
        return "sunny"

    weather.__doc__ = f"The weather now.\n\n{section}\n"
    definition, _ = called(weather, city="Oslo")
    assert definition["parameters"]["properties"]["city"]["description"] == "Its English name."
    assert definition["description"] == "The weather now."


def test_what_follows_the_parameters_in_a_docstring_is_kept():
    def find(id: int) -> None:
        """Find an order.

        Args:
            id: Its number.

        Only for paid orders.
        """

    assert "Only for paid orders." in called(find, id=1)[0]["description"]


@pytest.mark.parametrize("name", ["_id", "model_config", "model_fields"])
def test_a_parameter_that_pydantic_would_lose_is_named(name):
    tool = step("find", str, **{name: str})
    tool.__annotations__ = {name: str}
    with pytest.raises(InputError, match=f"{name}.*Rename"):
        called(tool)
    agent = Agent("a")
    agent.tool(tool)
    with pytest.raises(DefinitionError, match=f"{name}.*Rename"):
        agent.check()


def test_a_parameter_may_have_the_name_of_a_method():
    def find(keys: list[str], schema: str, copy: bool, model_name: str) -> str:
        return f"{keys} {schema} {copy} {model_name}"

    _, result = called(find, keys=["a"], schema="s", copy=True, model_name="m")
    assert result.text == "['a'] s True m"


class Place(BaseModel):
    city: str
    tags: list[str] = []


def test_an_object_that_comes_as_a_json_string_is_read_unless_a_string_would_do():
    def ship(to: Place, stops: list[Place] | None, note: str | dict) -> list:
        return [to.tags, stops[0].city, note]

    place = json.dumps({"city": "Oslo", "tags": '["a"]'})
    _, result = called(ship, to=place, stops=[place], note='{"a": 1}')
    assert json.loads(result.text) == [["a"], "Oslo", '{"a": 1}']


def rows(columns="7 AS id, 'Ada' AS name"):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        return db.execute(f"SELECT {columns}").fetchall()


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (rows, [{"id": 7, "name": "Ada"}]),
        (lambda: {"values": numpy.arange(2000)}, {"values": list(range(2000))}),
        (lambda: numpy.float32(0.5), 0.5),
        (lambda: rows("1 AS id, 2 AS id"), [{"id": 1, "id (column 2)": 2}]),
        (lambda: [namedtuple("Row", "id")(7)], [{"id": 7}]),
        (lambda: numpy.array(["2030-01-01"], "datetime64[ns]"), ["2030-01-01T00:00:00.000000000"]),
        (lambda: numpy.array([(1, 2.0)], [("n", int), ("x", float)]), {"n": [1], "x": [2.0]}),
    ],
)
def test_rows_and_arrays_reach_the_model_as_their_data(make, data):
    def look() -> object:
        return make()

    assert json.loads(called(look)[1].text) == data


def test_an_object_with_no_data_to_show_is_a_clear_error():
    def look() -> object:
        return object()

    assert "Have the tool return text" in called(look)[1].text


def test_an_image_inside_a_result_is_an_image():
    class Shot(BaseModel):
        title: str
        picture: Image

    def look() -> list[Shot]:
        return [Shot(title="home", picture=Image(PNG))]

    text, picture = called(look)[1].parts
    assert picture == Image(PNG)
    assert "home" in text
    assert Image(PNG).encoded not in text
