import pytest

from tests.guarantees.assistant import Assistant


@pytest.fixture
def bot(open_rt):
    return Assistant(open_rt)
