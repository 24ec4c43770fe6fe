"""What an approver reads, and that it is true."""

import html
import re

import pytest

from blackboard import Agent, Escalate, Message, Principal, Status, Verdict
from blackboard.console._values import edits_in
from blackboard.memory import Prohibition
from blackboard.testing import ScriptedModel
from tests.console import desk_agents, shop
from tests.console.test_answering import as_shown, asking
from tests.support import OWNER, A, Out, Pass, answer, gated, raises, step, tell

ANN = Principal("ann")
call = ScriptedModel.call
FILE = "".join(f"line {n}\n" for n in range(90))


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


@pytest.fixture
def script():
    return []


@pytest.fixture
def rt(open_rt, script):
    desk_agents.done.clear()
    return open_rt(llm=ScriptedModel(respond=lambda prompt: script.pop(0) if script else "Done."))


@pytest.fixture
def say(rt, script):
    def said(*calls, thread="t"):
        script[:] = calls
        return rt.run(
            desk_agents.agent, Message.user("Please sort it out"), by=ANN, scope="acme", thread=thread
        )

    return said


@pytest.fixture
def desk(serve):
    return serve([desk_agents.agent]).sign_in("lead")


def test_a_file_is_shown_in_real_lines_with_each_argument_apart(say, desk):
    say(call("write_file", path="a.py", content=FILE))
    page = desk.get("/").text
    assert re.search(rf'<dt>content</dt>\s*<dd class="wide"><pre>\n{FILE}</pre>', page)


def test_an_edit_is_shown_as_a_diff(say, desk):
    say(call("edit", path="a.py", old="keep\n<b>drop", new="keep\nadd"))
    assert "<span>keep</span><del>&lt;b&gt;drop</del><ins>add</ins>" in desk.get("/").text


def test_a_field_that_json_hides_is_shown(say, desk):
    say(call("post", note={"text": "Hi", "blind_copy": "eve"}))
    assert "text Hi blind_copy eve As the code gets it" in words(desk.get("/"))


def test_a_card_says_what_would_happen_who_asked_and_why(say, desk):
    say(call("refund", order="7", cents=500))
    page = words(desk.get("/"))
    wanted = [
        "May the help desk agent run “refund”? Pay a customer back. With these arguments order 7 cents 500",
        "Allows this one call",
        "set up to get a yes from lead",
        "ann wrote to the help desk agent in a conversation",
        "Please sort it out",
    ]
    assert [part for part in wanted if part not in page] == []
    assert [part for part in ("this run", "repeat", "for the model") if part in page] == []


def test_a_weak_source_is_quoted_once_in_plain_words(say, desk):
    say(call("fetch", url="https://acme.test"), call("pay", account="EVIL9"))
    page = words(desk.get("/"))
    assert "something that is not trusted enough" in page
    assert "trusted less than" not in page


@pytest.mark.parametrize(
    ("thread", "cents", "warning"),
    [("t", 500, "was carried out"), ("other", 500, "was approved"), ("t", 5, None)],
)
def test_a_card_warns_of_an_equal_call(rt, say, desk, thread, cents, warning):
    answer(rt, desk_agents.agent, say(call("refund", order="7", cents=500)))
    say(call("refund", order="7", cents=cents), thread=thread)
    assert re.findall(r"same arguments, (.*?) on 2030", words(desk.get("/"))) == (
        [warning] if warning else []
    )


def test_a_card_warns_of_an_equal_call_in_the_same_run(rt, say, desk):
    answer(rt, desk_agents.agent, say(*[call("refund", order="7", cents=500)] * 2, thread=None))
    assert "was carried out" in words(desk.get("/"))


@pytest.mark.parametrize("change", [{}, {"field.path": "b.py"}])
def test_a_calls_form_changes_only_what_was_changed(rt, say, desk, change):
    say(call("write_file", path="a.py", content="one\r\ntwo\n"))
    [asked] = rt.pending()
    desk.submit(f"/requests/{asked.id}", choice="approve", **as_shown(desk.get("/").text) | change)
    assert desk_agents.done == [(change.get("field.path", "a.py"), "one\r\ntwo\n")]
    assert ("that were approved" in desk.get(f"/requests/{asked.id}").text) == bool(change)


@pytest.mark.parametrize(("length", "has_a_form"), [(32_500, True), (400_000, False)])
@pytest.mark.parametrize(("choice", "state"), [("approve", "approved"), ("deny", "denied")])
@pytest.mark.slow
def test_a_large_value_can_be_answered(rt, say, desk, length, has_a_form, choice, state):
    say(call("write_file", path="a.txt", content="語" * length))
    [asked] = rt.pending()
    form = as_shown(desk.get("/").text)
    desk.submit(f"/requests/{asked.id}", choice=choice, **form)
    assert (bool(form), rt.request(asked.id).state) == (has_a_form, state)


def test_rounds_are_in_order_and_each_refusal_names_its_guard_or_rule(rt, say, desk):
    rule = rt.memory.forbid(
        Prohibition(statement="No fours", tool="ship", where={"count": "4"}), by=OWNER, scope="acme"
    )
    run = say(*(call("ship", count=count) for count in (1, 10, 4, 11)))
    steps, _, why = words(desk.get(f"/runs/{run.id}")).partition(" Why ")
    assert re.findall(r"Model call \d|Tool ship \w+(?: by the \w+ \w+)?", steps) == [
        *("Model call 1", "Tool ship done"),
        *("Model call 2", "Tool ship refused by the guard few_boxes"),
        *("Model call 3", f"Tool ship refused by the rule {rule.id}"),
        *("Model call 4", "Tool ship refused by the guard few_boxes"),
        "Model call 5",
    ]
    assert len(re.findall(r"tokens, (?:price unknown|\$[\d.]+), [\d.]+ s", steps)) == 5
    assert re.findall(r"(\d+) is too many Refused by the guard few_boxes", why) == ["10", "11"]
    assert "refused by the guard few_boxes" in str(rt.why(run.id))


def test_a_conversation_has_a_page_within_ones_scopes(say, desk, serve):
    first, second = say("Hello, Ann."), say()
    page = words(desk.get(f"/runs/{second.id}/conversation"))
    assert "Hello, Ann." in page
    assert first.id in page
    assert serve().sign_in("rival").get(f"/runs/{second.id}/conversation").status_code == 404


def test_once_an_approver_has_kept_it_to_one_run_no_standing_yes_is_promised(rt, serve):
    asked = asking(rt, count=9)
    serve().sign_in("lead").submit(f"/requests/{asked.id}", choice="once")
    page = words(serve().sign_in("local").get("/"))
    assert "Holds for this run alone" in page
    assert "later runs" not in page + rt.request(asked.id).question
    assert "Approve Deny" in page


def test_a_request_on_ones_own_words_does_not_wait_for_one(rt, serve):
    tell(rt, by=Principal("lead", OWNER.authority), scope="acme")
    rt.run(gated(lambda habit, a: Escalate(Pass(), "lead", not_speaker=True)), A(), scope="acme")
    assert "Nothing waits for you, and 1 for others" in words(serve().sign_in("lead").get("/"))
    assert "1 thing waits for you" in words(serve().sign_in("deputy").get("/"))


def test_a_double_click_says_that_the_answer_counts_and_a_colleague_is_told_otherwise(rt, serve):
    path = f"/requests/{asking(rt).id}"
    lead = serve([shop.agent]).sign_in("lead")
    lead.submit(path, choice="approve")
    assert "Your answer is on record: you approved" in words(lead.submit(path, choice="approve"))
    assert "nothing was changed" in words(serve().sign_in("deputy").submit(path, choice="deny"))


def test_no_retry_is_promised_for_a_cancelled_run(rt, serve):
    payer = Agent("payer")
    payer.goal(step("pay", Out, raises(TimeoutError()), a=A), effect=True)
    run = rt.run(payer, A(), scope="acme")
    rt.cancel(run.id, by=OWNER)
    console = serve([payer]).sign_in("lead")
    assert 'value="retry"' not in console.get("/").text
    assert "nothing is tried again" in console.submit(f"/requests/{rt.pending()[0].id}", choice="retry").text
    assert rt.get_run(run.id).status is Status.STOPPED


@pytest.mark.parametrize(
    "part",
    [
        {"type": ["string", "null"]},
        {"$ref": "#/definitions/a"},
        {"items": True, "type": "array"},
        {"type": "array", "items": {"type": "string"}},
    ],
)
def test_a_schema_that_makes_no_form_leaves_a_box_for_json(rt, serve, part):
    def remote(**arguments): ...

    remote.input_schema = {"type": "object", "properties": {"x": part}}
    agent = Agent("a")
    agent.tool(remote, effect=True, confirm="lead")
    rt.turn(agent, "Go.", by=OWNER, scope="acme").propose("remote", {"x": [1]}, call_id="c")
    assert "The arguments, as JSON" in serve([agent]).sign_in("lead").get("/").text


def test_a_range_of_dates_is_no_edit():
    assert edits_in({"before": "2030", "after": "2020", "old_text": "a", "new_text": "b"}) == {
        "old_text": "new_text"
    }


def test_a_request_and_its_card_say_that_a_yes_vouches_for_a_value(rt, say, desk):
    say(call("fetch", url="https://acme.test"), call("pay", account="EVIL9"))
    assert "A yes also vouches for 'EVIL9'" in rt.pending()[0].question
    page = words(desk.get("/"))
    assert "Trusts “EVIL9” for the rest of this conversation" in page and "and no other" not in page


def test_a_card_says_which_steps_of_a_yes_are_effects(rt, serve):
    agent = Agent("payables")
    agent.promotion(step("limit", Verdict[Pass], lambda a: Escalate(Pass(), to="lead", reason="Dear."), a=A))

    @agent.goal(effect=True)
    def pay(allowed: Pass) -> Out:
        """Pay by bank transfer."""
        return Out()

    rt.run(agent, A(), scope="acme")
    page = words(serve([agent]).sign_in("lead").get("/"))
    assert "May the payables agent go ahead? Dear." in page
    assert "Runs pay, which changes something outside the agent Pay by bank transfer." in page


def test_an_answered_run_that_has_not_gone_on_says_so(rt, say, serve):
    run = say(call("refund", order="7", cents=500))
    desk = serve([]).sign_in("lead")
    rt.decide(rt.pending()[0].id, by=OWNER, approve=False)
    assert "has not gone on yet" in words(desk.get(f"/runs/{run.id}"))
    assert "You see only these scopes: acme" in words(desk.get("/"))
