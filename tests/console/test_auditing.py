"""The console as an auditor or a maintainer uses it."""

import re

import pytest

from blackboard import Agent, Authority, Escalate, Principal, Recall, render
from tests.console.shop import Purchase, RememberedBudget, agent
from tests.console.test_answering import asking_where
from tests.support import OWNER, STRANGER, A, Out, Pass, Tip, answer, gated, step, tell


def budget(rt, text, by=OWNER, scope="acme"):
    return tell(rt, RememberedBudget(statement=text), by=by, scope=scope, key="budget")


def test_a_record_shows_its_versions_which_holds_and_who_ended_it(rt, console):
    old, holds, weak = budget(rt, "Ten"), budget(rt, "Twenty"), budget(rt, "A million", STRANGER)
    page = console.get(f"/memory/{old.id}").text
    assert (
        f"{holds.id}</a> superseded it" in page and "A million" in page and page.count("<strong>holds") == 1
    )
    listed = {one["id"]: one["state"] for one in console.get("/api/memory?scope=acme&ended=true").json()}
    shown = {
        one["id"]: one["state"]
        for one in console.get(f"/api/memory/{weak.provenance.evidence[0]}").json()["below"]
    }
    assert (
        listed[weak.id]
        == shown[weak.id]
        == console.get(f"/api/memory/{weak.id}").json()["record"]["state"]
        == "contested"
    )
    rt.revoke(holds.provenance.evidence[0], by=OWNER, reason="misheard")
    assert re.search(
        r"was revoked by <strong>owner.*misheard", console.get(f"/memory/{holds.id}").text, re.DOTALL
    )


def test_search_covers_the_scopes_under_mine_and_can_include_what_has_ended(rt, console):
    under, ended = (
        rt.memory.observe("a quiet word", by=OWNER, source=name, scope="acme/shop") for name in "ab"
    )
    rt.memory.observe("a quiet word", by=OWNER, source="c", scope="globex")
    rt.revoke(ended.id, by=OWNER)
    assert [one["id"] for one in console.get("/api/memory?scope=acme&query=quiet").json()] == [under.id]
    first = console.get("/api/memory?scope=acme&query=quiet&ended=true&limit=1")
    assert {one["id"] for one in first.json() + console.get(first.links["next"]["url"]).json()} == {
        under.id,
        ended.id,
    }


def test_revoking_names_what_it_reaches_needs_a_reason_and_happens_once(rt, console):
    asked = asking_where(rt)
    [memory], rival = rt.memory.browse(scope="acme", type=RememberedBudget), budget(rt, "A million", STRANGER)
    path, [said] = f"/revoke/{memory.id}", memory.provenance.evidence
    page = console.get(path).text
    assert all(f'/{id}"' in page for id in (asked.run_id, asked.id, rival.id, said))
    assert (
        console.submit(path, reason="  ").status_code == 400 and rt.memory.record(memory.id).state == "live"
    )
    console.submit(path, reason="out of date", also=said)
    assert (rt.memory.record(said).state, rt.memory.record(rival.id).state) == ("revoked", "live")
    head = rt.verify()
    assert "It is revoked" in console.submit(path, reason="again").text
    assert set(
        console.post(f"/api/memory/{memory.id}/revocation", json={"reason": "again"}).json().values()
    ) == {0}
    assert rt.verify() == head


def test_a_memory_is_added_from_a_form_once(rt, console):
    typed = {
        "scope": "acme",
        "kind": "RememberedBudget",
        "text": "Fifty",
        "key": "budget",
        "field.euros": "x",
    }
    assert "Write a whole number" in console.submit("/add", **typed).text and rt.memory.everything() == []
    first, second = (console.submit("/add", **typed | {"field.euros": "50"}).text for _ in range(2))
    [memory] = rt.memory.browse(scope="acme", type=RememberedBudget)
    assert (memory.value(RememberedBudget).euros, memory.speakers, memory.authority) == (
        50,
        ("lead",),
        Authority.OWNER,
    )
    assert "was added" in first and "not added twice" in second and len(rt.memory.everything()) == 2


def test_after_a_fork_across_tenants_nothing_names_the_other(rt, serve):
    founder = Principal("founder@acme", Authority.OWNER)
    original, _ = budget(rt, "Ten", founder), tell(rt, Tip(statement="Be brief"), by=OWNER, scope="acme")
    traits = rt.memory.fork("acme", "globex", by=OWNER).traits
    adviser = Agent("adviser")
    adviser.goal(
        step("advise", Out, lambda a, memory: Out(text=render(memory.browse(type=Tip))), a=A, memory=Recall)
    )
    runs = [rt.run(agent, Purchase(item="pens"), scope="globex"), rt.run(adviser, A(), scope="globex")]
    console, [asked] = serve().sign_in("rival"), rt.pending()
    paths = [
        "/",
        "/api/requests",
        f"/requests/{asked.id}",
        "/memory?ended=true",
        "/api/memory?scope=globex&ended=true",
    ]
    paths += [f"{start}/{trait.id}" for trait in traits for start in ("/memory", "/api/memory", "/revoke")]
    paths += [
        f"{start}/{run.id}{end}"
        for run in runs
        for start, end in (("/runs", ""), ("/api/runs", ""), ("/api/runs", "/why"), ("/api/runs", "/steps"))
    ]
    for revoked in (False, True):
        for path in paths:
            reply = console.get(path)
            assert reply.status_code == 200 and "acme" not in reply.text and original.id not in reply.text, (
                path,
                revoked,
            )
        rt.revoke(original.id, by=founder, reason="acme has changed its mind")


def test_a_preview_shows_the_words_and_a_revoked_records_page_lists_its_runs(rt, console):
    memory = tell(rt, scope="acme")
    run = rt.run(gated(), A(), scope="acme")
    assert "take the shortcut" in console.get(f"/revoke/{memory.id}").text
    console.submit(f"/revoke/{memory.id}", reason="wrong")
    assert run.id in console.get(f"/memory/{memory.id}").text


def test_an_erased_version_leaves_a_mark_with_no_words(rt, serve):
    other = Principal("other", Authority.OWNER)
    first = tell(rt, Tip(statement="Ten"), scope="acme", key="k")
    erased = tell(rt, Tip(statement="Secret"), by=other, scope="acme", key="k")
    rt.erase("other", by=OWNER)
    console = serve().sign_in("lead")
    for page in (console.get(f"/memory/{one.id}").text for one in (first, erased)):
        assert "A version that was erased" in page
        assert "Nothing holds under this key now" in page
        assert "Secret" not in page
    assert "has since been erased" in console.get(f"/memory/{first.id}").text
    assert serve().sign_in("rival").get(f"/memory/{erased.id}").status_code == 404


def test_a_standing_grant_whose_speaker_was_erased_is_not_said_to_have_covered_one_run(rt, console):
    tell(rt, by=Principal("other", Authority.OWNER), scope="acme")
    asking = gated(lambda habit, a: Escalate(Pass(), "lead", ttl=60))
    [grant] = rt.why(answer(rt, asking, rt.run(asking, A(), scope="acme")).id).grants
    rt.erase("other", by=OWNER)
    page = console.get(f"/grants/{grant.id}").text
    assert "covers nothing now" in page
    assert "one run" not in page


def test_a_forks_copy_of_a_superseded_memory_is_not_called_revoked(rt, console):
    budget(rt, "Ten", OWNER)
    [copy] = rt.memory.fork("acme", "acme2", by=OWNER).traits
    budget(rt, "Twenty", OWNER)
    console = console.sign_in("root")
    page = console.get(f"/memory/{copy.id}").text
    assert "<strong>superseded</strong>" in page
    assert "Nothing holds under this key now" in page
    assert "revoked" not in page + console.get("/memory?ended=true").text


@pytest.mark.parametrize("name", ["root", "lead"])
@pytest.mark.parametrize("query", ["", "brief", "tone.of.voice", "owner"])
def test_memory_is_found_by_words_key_or_speaker_in_every_scope_that_one_holds(rt, serve, name, query):
    own = tell(rt, Tip(statement="Be brief"), scope="acme/shop", key="tone.of.voice")
    other = tell(rt, Tip(statement="Be brief"), scope="globex", key="tone.of.voice")
    page = serve().sign_in(name).get("/memory", params={"query": query}).text
    assert (own.id in page, other.id in page) == (True, name == "root")


def test_a_search_by_speaker_does_not_confirm_who_said_it_in_another_tenant(rt, serve):
    budget(rt, "Ten", Principal("zed", Authority.OWNER))
    [copy] = rt.memory.fork("acme", "globex", by=OWNER).traits
    assert copy.id not in serve().sign_in("rival").get("/memory?query=zed").text


def test_the_page_of_an_erased_file_is_not_found(rt, console, tmp_path):
    for text in ("Old words.", "Quite different."):
        (tmp_path / "n.md").write_text(text)
        rt.memory.load(tmp_path / "n.md", by=Principal("zed", Authority.OWNER), scope="acme")
    ids = [one.id for one in rt.memory.everything()]
    rt.erase("zed", by=OWNER)
    assert {console.get(f"/memory/{id}").status_code for id in ids} == {404}
