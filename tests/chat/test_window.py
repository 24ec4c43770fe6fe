"""A conversation fits its model's window, and one bad turn never breaks it."""

import json
from itertools import pairwise

import pytest

from blackboard import Authority, Image, InputError, ModelRefused, Runtime, Status
from blackboard.models import Turn
from blackboard.models._failures import Rejected
from blackboard.models._window import shortened
from blackboard.testing import ScriptedModel
from tests.chat.talk import BOB, call, say, seen, shop
from tests.models.servers import PNG, error, mocked
from tests.support import OWNER
from tests.tools.desk import runtime


def windowed(respond, characters=None):
    """A model that refuses a prompt over that size, and counts how often."""

    def within(text):
        prompt = model.requests[-1]
        size = len(text) + sum(len(one.arguments) for turn in prompt.turns for one in turn.calls)
        if characters and size > characters:
            model.overflows += 1
            return Rejected("prompt is too long", {"size"})
        if prompt.purpose == "summary":
            return "They spoke of a secret." if "secret" in text else "They spoke."
        return respond(prompt)

    model = ScriptedModel(respond=within)
    model.overflows = 0
    return model


def steps(model):
    return [prompt for prompt in model.requests if prompt.purpose == "step"]


@pytest.mark.slow
@pytest.mark.parametrize("loop", [True, False])
@pytest.mark.parametrize("known", [True, False])
def test_a_long_chat_goes_on_and_most_of_each_prompt_is_the_last_ones_start(loop, known):
    agent = shop(loop=loop, **({"context_tokens": 2000} if known else {})).agent
    rt = Runtime(llm=(model := windowed(lambda prompt: "A reply of some length. " * 3, 6000)))
    assert {say(rt, agent, f"Message {n} of some length.").status for n in range(130)} == {Status.DONE}
    texts = [prompt.text for prompt in steps(model)]
    assert sum(later.startswith(earlier) for earlier, later in pairwise(texts)) > 0.9 * len(texts)
    assert "They spoke." in texts[-1]
    assert model.overflows <= (0 if known else 4)


@pytest.mark.slow
@pytest.mark.parametrize("known", [True, False])
def test_a_loop_that_writes_much_in_each_round_finishes(known):
    def write(prompt):
        return call("refund", cents=1, note="y" * 1000) if len(made.refunds) < 120 else "Done."

    made = shop(**({"context_tokens": 2000} if known else {}))
    rt = Runtime(llm=(model := windowed(write, 6000)))
    run = say(rt, made.agent, "Do the job")
    assert run.status is Status.DONE
    assert all(prompt.turns[0].text == "Do the job" for prompt in steps(model))
    assert model.overflows <= (0 if known else 2)
    assert rt.replay(made.agent, run.id).same


def test_a_large_result_late_in_a_long_chat_is_kept_and_asked_for_once():
    def respond(prompt):
        return call("look", order="7", size=3500) if prompt.turns[-1].text == "Look" else "A reply. " * 10

    agent, rt = shop().agent, Runtime(llm=(model := windowed(respond, 6000)))
    for n in range(45):
        say(rt, agent, f"Message {n}")
    assert say(rt, agent, "Look").status is Status.DONE
    assert "x" * 3500 in seen(model)[-1][1]


def test_a_message_that_can_never_fit_fails_alone():
    agent, rt = shop().agent, Runtime(llm=windowed(lambda prompt: "ok", 6000))
    assert say(rt, agent, "word " * 10_000).status is Status.FAILED
    assert say(rt, agent, "thanks").status is Status.DONE


def test_a_summary_has_the_sources_of_what_it_covers_and_is_erased_with_them(tmp_path):
    def respond(prompt):
        return call("refund", cents=1) if prompt.turns[-1].text.endswith("Refund") else "A reply. " * 10

    agent = shop(context_tokens=500).agent
    with Runtime(tmp_path / "a.db", llm=(model := windowed(respond))) as rt:
        say(rt, agent, "A secret", by=BOB)
        for n in range(30):
            say(rt, agent, f"Message {n}", by=OWNER)
        assert "They spoke of a secret" in seen(model)[0][1]
        waiting = say(rt, shop(context_tokens=5000).agent, "Refund", by=OWNER)
        assert waiting.status is Status.WAITING
        [summary] = (one for one in rt.why(waiting.id).steps[-1].advice if "They spoke" in one.text)
        assert summary.authority is Authority.UNTRUSTED
        rt.erase("bob", by=OWNER)
        assert say(rt, agent, "Still there?", by=OWNER).status is Status.DONE
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_summary_that_fails_loses_nothing_from_the_thread():
    def respond(text):
        return ModelRefused("no") if model.requests[-1].purpose == "summary" else "A reply. " * 10

    rt = Runtime(llm=(model := ScriptedModel(respond=respond)))
    assert {say(rt, shop(context_tokens=500).agent, f"Message {n}").status for n in range(20)} == {
        Status.DONE
    }
    say(rt, shop().agent, "With more room")
    assert seen(model)[0] == ("user", "Message 0")


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
def test_a_photo_that_the_provider_refuses_is_left_out_and_roles_still_alternate(api):
    def strict(request):
        body = json.loads(request.content)
        roles = [one["role"] for one in body["messages"] if one["role"] != "system"]
        if Image(PNG).encoded in json.dumps(body):
            return error(400, "Could not process image", "invalid_request_error")
        return error(400, "roles must alternate") if any(a == b for a, b in pairwise(roles)) else "ok"

    model, sent = mocked(api, strict)
    agent, rt = shop().agent, Runtime(llm=model)
    assert say(rt, agent, "Look", Image(PNG)).status is Status.FAILED
    assert say(rt, agent, "Hello?").status is Status.DONE
    assert len(sent) == 2
    assert "was left out" in json.dumps(sent[1])


def test_an_earlier_photo_that_a_new_model_refuses_is_left_out_from_then_on():
    agent = shop().agent
    rt, model = runtime("Nice.", Rejected("no images", {"attachment"}), "ok", "ok")
    say(rt, agent, "Look", Image(PNG))
    assert [say(rt, agent, "Hello").status for _ in range(2)] == [Status.DONE] * 2
    assert not any(turn.parts for turn in model.requests[-1].turns)


def test_a_message_that_the_provider_refuses_is_left_out():
    agent, (rt, model) = shop().agent, runtime(ModelRefused("policy"), "ok")
    say(rt, agent, "Something awful"), say(rt, agent, "Hello")
    assert "awful" not in model.prompts[-1]


def test_context_tokens_must_be_a_count():
    assert isinstance(say(runtime()[0], shop(context_tokens="8k").agent, "Hi").error, InputError)


def test_a_shortened_result_keeps_its_first_whole_words():
    turn = shortened(Turn("tool", "payment pay_7 " + "y" * 80 + " pay_1234567 " + "x" * 500))
    assert turn.text == "payment pay_7 " + "y" * 80 + " (The rest was left out, to fit the context window.)"
    assert shortened(turn) is turn
