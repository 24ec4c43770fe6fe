import pytest

from blackboard.testing import ScriptedModel
from tests.history.desk import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def model():
    return ScriptedModel(respond=lambda prompt: "A draft")


@pytest.fixture
def rt(open_rt, world, model):
    return open_rt(services=[world], llm=model, concurrency=1)
