"""The console as an approver uses it."""

import html
import re

import pytest

from blackboard import Authority
from blackboard.memory import Policies, Screening
from tests.console.shop import Address, ApprovedBudget, Delivery, Purchase, RememberedBudget, agent
from tests.support import OWNER, STRANGER, tell


def asking(rt, count=1):
    tell(rt, RememberedBudget(statement="We may spend a little"), scope="acme", key="budget")
    run = rt.run(agent, Purchase(item="pens", count=count), scope="acme/shop")
    return rt.pending(run_id=run.id)[0]


def asking_where(rt):
    asked = asking(rt)
    rt.decide(asked.id, by=OWNER, approve=True)
    rt.resume(agent, asked.run_id)
    return rt.pending()[0]


def as_shown(page):
    """The fields as a browser would send them back untouched."""
    inputs = re.findall(r'<input id="[^"]*" name="(field[^"]*)"[^>]*value="([^"]*)"', page)
    boxes = re.findall(r'<textarea id="[^"]*" name="(field[^"]*)"[^>]*>\n(.*?)</textarea>', page, re.DOTALL)
    return {name: html.unescape(text).replace("\n", "\r\n") for name, text in inputs + boxes}


def test_a_correction_changes_only_its_field_and_an_untouched_form_is_no_correction(rt, console):
    first = asking(rt)
    form = as_shown(console.get("/").text)
    assert form["field.euros"] == "10.50"
    console.submit(f"/requests/{first.id}", choice="approve", **form | {"field.euros": "7.10"})
    corrected = rt.get_run(first.run_id).get(ApprovedBudget)
    assert (str(corrected.euros), corrected.account, corrected.reason) == (
        "7.10",
        "office",
        "line one\nline two",
    )
    second = asking(rt)
    console.submit(f"/requests/{second.id}", choice="approve", **form)
    assert [reply.answer for reply in rt.request(second.id).replies] == ["approved"]


def test_the_api_gives_the_schema_and_merges_a_correction(rt, console):
    asked = asking(rt)
    assert console.get("/api/requests").json()[0]["schema"]["required"] == ["euros"]
    console.post(f"/api/requests/{asked.id}/decision", json={"approve": True, "value": {"euros": "1"}})
    assert rt.get_run(asked.run_id).get(ApprovedBudget).account == "office"


def test_a_form_has_nested_models_choices_and_defaults_and_an_error_keeps_what_was_typed(rt, console):
    path = f"/requests/{asking_where(rt).id}"
    page = console.get(path).text
    assert all(part in page for part in ('name="field.address.street"', ">FR</option>", "by default false"))
    typed = {"field.address.street": "", "field.address.country": '"FR"', "field.notes": "ring <twice>"}
    refused = console.submit(path, choice="send", **typed)
    assert (
        refused.status_code == 400 and "ring &lt;twice&gt;" in refused.text and "selected>FR<" in refused.text
    )
    assert re.search(r'name="field.address.street"[^>]*aria-invalid', refused.text)
    console.submit(path, choice="send", **typed | {"field.address.street": "1 Rue"})
    assert rt.get_run(rt.runs()[0].id).get(Delivery) == Delivery(
        address=Address(street="1 Rue", country="FR"), notes=["ring <twice>"]
    )


def test_a_validators_complaint_points_at_its_field(rt, console):
    refused = console.submit(
        f"/requests/{asking(rt).id}", choice="approve", reason="mine", **{"field.euros": "lots"}
    )
    assert re.search(r'name="field.euros"[^>]*aria-invalid', refused.text) and 'value="mine"' in refused.text
    assert len(rt.pending()) == 1


def test_a_second_send_does_not_answer_the_next_question(rt, console):
    asked = asking_where(rt)
    typed = {"choice": "send", "field.address.street": "1 Rue", "value": ""}
    first, second = (console.submit(f"/requests/{asked.id}", **typed) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 409) and "you sent a value" in second.text
    assert console.post(f"/api/requests/{asked.id}/value", json={"text": "x"}).status_code == 409
    assert (
        console.post(f"/api/requests/{asked.id}/value", json={"address": {"street": "x"}}).status_code == 409
    )
    assert [one.question for one in rt.pending()] == ["Anything else?"]


def test_a_card_shows_inputs_approvals_corrections_and_disputes(rt, serve):
    asked, console = asking(rt, count=9), serve().sign_in("lead")
    tell(rt, RememberedBudget(statement="We may spend it all"), by=STRANGER, scope="acme", key="budget")
    console.submit(f"/requests/{asked.id}", choice="approve", reason="too much", **{"field.euros": "3"})
    mine, theirs = console.get("/").text, console.sign_in("deputy").get("/").text
    assert "You have approved it" in mine and ">Approve<" not in mine
    shown = (
        "pens",
        "Before lead corrected it",
        "10.50",
        "too much",
        "1 of 2 approvals",
        "We may spend it all",
        ">Approve<",
    )
    assert [part for part in shown if part not in theirs] == []


@pytest.mark.parametrize(
    ("name", "buttons"),
    [("lead", ["approve", "once", "deny"]), ("local", ["once", "deny"]), ("clerk", []), ("auditor", [])],
)
def test_only_the_buttons_that_would_work_are_shown(rt, serve, name, buttons):
    asking(rt)
    assert re.findall(r'name="choice" value="(\w+)"', serve().sign_in(name).get("/").text) == buttons


def test_what_a_person_can_answer_comes_first(rt, serve):
    asking_where(rt)
    tell(rt, RememberedBudget(statement="Another"), scope="acme", key="budget")
    rt.run(agent, Purchase(item="ink"), scope="acme/shop")
    rt.run(agent, Purchase(item="ink"), scope="acme/shop")
    rt.decide(rt.pending()[-1].id, by=OWNER, approve=True, once=True)
    for run in rt.runs():
        rt.resume(agent, run.id)
    page = serve().sign_in("clerk").get("/").text
    assert page.index("Where to?") < page.index("Waiting for others") < page.index("May we spend this?")


def test_a_held_memory_is_in_the_inbox_and_confirming_it_twice_is_once(open_rt, console):
    holding = open_rt(policies=Policies(write_filter=lambda value: Screening("hold")))
    held = tell(holding, RememberedBudget(statement="Sweeping"), by=STRANGER, scope="acme")
    assert "May this memory be used?" in console.get("/").text
    first, second = (console.submit(f"/memory/{held.id}/confirmation").text for _ in range(2))
    assert "You have confirmed it" in first and "adds nothing" in second
    assert holding.memory.record(held.id).authority is Authority.OWNER


def test_why_and_the_pages_say_who_answered_when_and_why(rt, console):
    asked = asking(rt)
    console.submit(f"/requests/{asked.id}", choice="once", reason="just today")
    assert "lead approved for this run only on 2030-01-01 at 00:00 UTC: 'just today'" in str(
        rt.why(asked.run_id)
    )
    [grant] = rt.why(asked.run_id).grants
    for path in (f"/runs/{asked.run_id}", f"/grants/{grant.id}", f"/requests/{asked.id}"):
        assert "just today" in (page := console.get(path).text) and "2030-01-01 00:00 UTC" in page
    assert f'href="/grants/{grant.id}"' in console.get(f"/runs/{asked.run_id}").text


def test_an_approved_request_shows_the_corrected_value_and_its_real_reach(rt, console):
    asked = asking(rt)
    console.submit(f"/requests/{asked.id}", choice="approve", **{"field.euros": "7.10"})
    page = console.get(f"/requests/{asked.id}").text
    assert page.index("was approved") < page.index("7.10") < page.index("was proposed") < page.rindex("10.50")
    assert "Holds for this run alone" in page and "also covers later runs" not in page


def test_a_whole_id_in_a_search_box_opens_its_page_within_ones_scopes(rt, serve):
    asked = asking(rt)
    for path in (f"/runs?id={asked.id}", f"/memory?query={asked.id}"):
        assert serve().sign_in("lead").get(path).url.path == f"/requests/{asked.id}"
        assert serve().sign_in("rival").get(path).status_code == 404


def test_a_card_says_that_a_value_needs_its_agent(rt, serve, monkeypatch):
    asked = asking_where(rt)
    monkeypatch.setattr("blackboard.hosting.cards._expected_class", lambda *_: None)
    assert (
        "cannot be checked without it" in serve(agents=()).sign_in("lead").get(f"/requests/{asked.id}").text
    )
