from blackboard import Agent
from blackboard.cli._shell import _shared_script
from blackboard.hosting._agents import Loaded
from blackboard.testing import ScriptedModel


def test_a_demo_model_plays_only_for_agents_that_share_it(capsys):
    script = ScriptedModel("hello")
    first, second, other = (
        Loaded(Agent("a"), {}, script),
        Loaded(Agent("b"), {}, script),
        Loaded(Agent("c"), {}),
    )
    assert _shared_script([first, second]) is script
    assert _shared_script([first, other]) is None
    assert "do not share one demo_model" in capsys.readouterr().err
