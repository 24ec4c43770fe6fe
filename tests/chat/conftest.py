import pytest

from tests.chat.talk import Hold


@pytest.fixture
def hold():
    yield (made := Hold())
    made.close()
