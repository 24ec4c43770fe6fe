import pytest

from blackboard.testing import ScriptedModel


@pytest.fixture
def scripted(open_rt):
    """A runtime whose model gives these replies. `rt.model` is that model."""

    def open_runtime(*replies, respond=None, **options):
        model = ScriptedModel(*replies, respond=respond)
        rt = open_rt(llm=model, **options)
        rt.model = model
        return rt

    return open_runtime
