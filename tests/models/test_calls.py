"""Model calls apart from any provider: outputs, tools, roles, cost, and the doubles for testing them."""

import json

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    AuthorityError,
    Budget,
    Image,
    InputError,
    Message,
    ModelError,
    ModelInvalid,
    ModelRefused,
    Runtime,
    Status,
    events,
)
from blackboard.store import audit
from blackboard.testing import FakeContext, ScriptedModel
from tests.models.servers import PATHS, PNG, Says, asker, error, llm, mocked
from tests.support import OWNER, A, B, Out, Pass, Tip, gated, step


class Other(BaseModel):
    colour: str


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        (A | B, B(n=1)),
        (A | None, None),
        (list[A | B], [B(), A()]),
        (list[A], []),
        (list[str], ["a"]),
        (Message, Message.assistant("hi")),
    ],
)
def test_a_scripted_value_comes_back_as_itself(wanted, value):
    made = FakeContext(ScriptedModel(value)).llm.create(wanted, "go")
    assert repr(made) == repr(value)


def test_a_reply_without_its_wrapper_is_taken_only_if_it_is_unambiguous():
    assert llm(ScriptedModel('{"colour": "red"}')).create(A | Other, "go") == Other(colour="red")
    assert llm(ScriptedModel('[{"n": 1}]')).create(list[A], "go") == [A(n=1)]
    with pytest.raises(ModelInvalid):
        llm(ScriptedModel(respond=lambda _: '{"n": 1}')).create(A | B, "go")


@pytest.mark.parametrize("wanted", [int, str, dict, list, A | int, A()])
def test_what_cannot_be_made_is_refused(wanted):
    with pytest.raises(InputError, match="create"):
        llm(ScriptedModel()).create(wanted, "go")


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (
            '<think>{"text": "a much, much longer draft"}</think>Given {} [as asked]:'
            '\n```json\n{"text": "use ```{x}```"}\n```',
            "use ```{x}```",
        ),
        ('{"text": "a much, much longer draft"}\n</think>\n{"text": "final"}', "final"),
        ('{"text": "it ends with</think>"}', "it ends with</think>"),
    ],
)
def test_the_json_is_found_after_any_thinking(reply, text):
    assert llm(ScriptedModel(reply)).create(A, "go").text == text


@pytest.mark.parametrize(
    "text",
    [
        "Write `</think>` to end it",
        "The </think> tag ends it",
        "Use <think>x</think> so",
        "<",
        "<b>",
        "Like so:\n```xml\n</think>\n```\nSee?",
        "~~~\nx</think>y\n~~~",
        "Use `a</think>` here",
    ],
)
def test_an_answer_that_only_mentions_a_tag_is_kept_whole(text):
    assert FakeContext(ScriptedModel(text)).llm.text("go") == text


def test_a_model_gets_no_effect_promotion_or_approval():
    def takes_one(granted: Pass) -> str: ...

    session, (rule, effect, *_) = llm(ScriptedModel()), (d.function for d in gated(effect=True)._declarations)
    for tool in (rule, effect, takes_one):
        with pytest.raises(AuthorityError):
            session.text("go", tools=[tool])
    for wanted in (Pass, list[Pass], A | Pass):
        with pytest.raises(AuthorityError):
            session.create(wanted, "go")


def test_the_doubles_show_what_was_sent_and_what_a_stream_would_have_shown():
    def stock(item: str) -> int:
        return len(item)

    both = [ScriptedModel.call("stock", item="pan"), ScriptedModel.call("stock", item="kettle")]
    ctx = FakeContext(model := ScriptedModel(both, "Plenty left"))
    assert ctx.llm.text(["Look", Image(PNG)], tools=[stock], settings={"temperature": 0}) == "Plenty left"
    assert (model.requests[0].messages, model.requests[0].settings) == (
        [Message.user("Look", Image(PNG))],
        {"temperature": 0},
    )
    assert [event.text for event in ctx.events if isinstance(event, events.ToolReturned | events.Token)] == [
        "3",
        "6",
        "Plenty",
        " left",
    ]


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(InputError, match="one name"):
        llm(ScriptedModel()).text("go", tools=[lambda: 1, lambda: 2])


def test_a_role_falls_back_and_a_misspelt_one_is_an_error():
    down = mocked("openai", error(503, **{"retry-after": "0"}))[0]
    session = llm({"cheap": ScriptedModel("small"), "best": [down, ScriptedModel("b")]})
    assert (session.text("go", role="cheap"), session.choose(["a", "b"], "go", role="best")) == ("small", "b")
    with pytest.raises(ModelError, match="cheap or best"):
        session.text("go", role="bset")


def test_a_fallback_does_not_see_the_first_models_failed_tries():
    second = ScriptedModel(A(n=1))
    assert llm([ScriptedModel(respond=lambda _: "nonsense"), second]).create(A, "go").n == 1
    assert "nonsense" not in second.prompts[0]


@pytest.mark.parametrize("api", PATHS)
def test_usage_is_priced_per_step_and_never_free(api):
    run = Runtime(llm=mocked(api, "x")[0]).run(asker())
    assert (run.usage_by_step["ask"].tokens, run.usage.dollars > 0) == (110, True)
    run = Runtime(
        llm=mocked(
            api,
            Says("x", usage=False),
            name="new",
            price=(1e6, 1e6),
        )[0]
    ).run(asker())
    assert run.usage.dollars == run.usage.tokens > 0


def test_a_dollar_budget_with_no_known_price_is_refused_up_front():
    model, sent = mocked("openai", Says("x", body={"model": "unheard-of"}), name="unheard-of")
    with pytest.raises(InputError, match="price of unheard-of"):
        Runtime(llm=model).run(asker(), budget=Budget(dollars=1))
    assert sent == []
    assert Runtime(llm=model).run(asker()).usage.dollars is None


@pytest.mark.parametrize("budget", [Budget(tokens=150), Budget(dollars=150)])
def test_a_spent_budget_stops_the_run_even_if_the_step_catches_it(budget):
    def greedy(ctx):
        try:
            while True:
                ctx.llm.text("more")
        except ModelError:
            return Out()

    model, sent = mocked("openai", "x", price=(1e6, 1e6))
    assert (Runtime(llm=model).run(asker(greedy), budget=budget).status, len(sent)) == (Status.STOPPED, 2)


def test_calls_outside_a_run_are_metered_audited_and_take_settings(open_rt):
    agent, model, seen = Agent("a"), ScriptedModel({"proposals": []}, "In short", "a.finish"), []
    agent.goal(step("finish", Out))
    rt, cold = open_rt(llm=model, listeners=[seen.append]), {"temperature": 0}
    words = rt.memory.observe("words", by=OWNER, source="chat")
    rt.memory.extract(words, Tip, settings=cold)
    rt.memory.summarize([words], settings=cold)
    rt.route("finish it", [agent], settings=cold)
    assert [request.settings for request in model.requests] == [cold] * 3
    purposes = ["extract", "summarize", "route"]
    assert {name: usage.calls for name, usage in rt.usage.items()} == dict.fromkeys(purposes, 1)
    assert [event.step for event in seen if isinstance(event, events.ModelOutput)] == purposes
    assert [
        json.loads(one.facts)["for"] for one in audit.events(rt._db) if one.kind == "model-call"
    ] == purposes
    with pytest.raises(ModelRefused):
        open_rt(llm=model, listeners=[lambda event: events.Veto("no")]).route("again", [agent])
