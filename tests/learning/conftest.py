import pytest

from tests.learning.pupil import Talk


@pytest.fixture
def talk(open_rt):
    return Talk(open_rt)
