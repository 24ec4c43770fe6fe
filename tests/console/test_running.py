"""The console as someone on call uses it."""

import json
import re
import socket
from datetime import timedelta
from pathlib import Path

import pytest

from blackboard import Agent, Allow, Budget, Escalate, Status, Wait
from blackboard._runtime import host_of
from blackboard.board import watching
from examples.code_review import console as demo_console
from examples.incident import agent as incident
from tests.console import shop
from tests.support import (
    OWNER,
    A,
    B,
    Crash,
    Out,
    Pass,
    answer,
    at_once,
    eventually,
    gated,
    raises,
    step,
    tell,
)


def test_the_keeper_brings_a_dead_processs_effect_to_the_inbox_and_ends_a_wait_that_timed_out(
    rt, serve, clock
):
    payer, asker = Agent("payer"), Agent("asker")
    payer.goal(step("pay", Out, raises(Crash()), a=A), effect=True)
    asker.goal(step("ask", Wait[Out], lambda a: Wait("Well?", timeout=60), a=A))
    with pytest.raises(Crash):
        rt.run(payer, A(), scope="acme")
    waiting = rt.run(asker, A(), scope="acme")
    clock.advance(minutes=2)
    with serve([payer, asker]) as console:
        console.sign_in("lead")
        eventually(
            lambda: "Did pay" in console.get("/").text and rt.get_run(waiting.id).status is Status.FAILED
        )


def test_a_run_whose_agent_is_not_loaded_says_so(rt, console):
    tell(rt, scope="acme")
    run = rt.run(gated(lambda habit, a: Escalate(Pass(), "lead")), A(), scope="acme")
    assert all("gated is not loaded" in console.get(path).text for path in ("/", f"/runs/{run.id}"))
    assert "is not loaded" in console.post(f"/api/runs/{run.id}/reruns").json()["detail"]


def test_runs_are_filtered_and_paged_to_the_end(rt, console, clock):
    fails = Agent("fails")
    fails.goal(step("boom", Out, raises(KeyError("x")), a=A))
    ids = [rt.start(shop.agent, shop.Purchase(item="x"), scope="acme/shop") for _ in range(104)]
    clock.advance(days=1)
    failed = rt.run(fails, A(), scope="acme/blog").id
    rt.start(fails, A(), scope="globex")

    def listed(query):
        found, path = [], f"/api/runs?{query}"
        while path:
            reply = console.get(path)
            found, path = found + [one["id"] for one in reply.json()], reply.links.get("next", {}).get("url")
        return found

    assert len(console.get("/api/runs").json()) == 100 and sorted(listed("limit=40")) == sorted(
        [*ids, failed]
    )
    for query in ("status=failed", "agent=fails", "scope=acme/blog", "since=2030-01-02", f"id={failed[6:]}"):
        assert listed(query) == [failed]
    assert (len(listed("until=2030-01-02&status=RUNNING")), listed("scope=globex"), listed("id=%25")) == (
        104,
        [],
        [],
    )
    assert [console.get(f"/api/runs?{query}").status_code for query in ("status=odd", "since=then")] == [
        400,
        400,
    ]
    assert (
        'rel="next"' in console.sign_in("lead").get("/runs").text
        and failed in console.get("/runs?status=failed").text
    )


def test_requests_come_whole_unless_a_limit_is_given(rt, console):
    tell(rt, scope="acme")
    for _ in range(3):
        rt.run(gated(lambda habit, a: Escalate(Pass(), "lead")), A(), scope="acme")
    whole, first = console.get("/api/requests"), console.get("/api/requests?limit=2")
    assert "link" not in whole.headers
    assert first.json() + console.get(first.links["next"]["url"]).json() == whole.json()


def test_a_failed_run_is_a_timeline_and_can_be_rerun_once_by_a_double_click(rt, serve):
    agent, broken = Agent("a"), [True]
    agent.action(step("first", B, a=A))
    agent.goal(step("second", Out, lambda b: {}["title"] if broken else Out(), b=B))
    run, console = rt.run(agent, A(text="the input"), scope="acme"), serve([agent]).sign_in("clerk")
    page = console.get(f"/runs/{run.id}").text
    assert all(part in page for part in ("the input", "Traceback", "✕ second", "second failed:"))
    assert [one["outcome"] for one in console.get(f"/api/runs/{run.id}/steps").json()] == ["done", "failed"]
    broken.clear()
    key = re.search(r'name="key" value="(\w+)"', page)[1]
    first, second = (console.submit(f"/runs/{run.id}/reruns", key=key) for _ in range(2))
    assert "was started" in first.text and "only this one run" in second.text
    assert sorted(one.status for one in rt.runs()) == [Status.DONE, Status.FAILED]


def test_a_run_is_started_from_a_form_and_cancelled(rt, console):
    tell(rt, shop.RememberedBudget(statement="Spend"), scope="acme")
    typed = {"scope": "acme", "key": "k", "input0.item": "pens", "input0.count": "0"}
    assert re.search(
        r'name="input0.count"[^>]*aria-invalid', console.submit("/agents/purchases", **typed).text
    )
    for _ in range(2):
        console.submit("/agents/purchases", **typed | {"input0.count": "2"})
    [run] = rt.runs()
    assert rt.get_run(run.id).get(shop.Purchase).count == 2
    first, second = (console.submit(f"/runs/{run.id}/cancellation", reason="a slip").text for _ in range(2))
    assert "cancelled by <strong>lead" in first and "a slip" in first and "The run was cancelled" in second


def test_an_alert_that_is_sent_twice_makes_one_run(rt, serve):
    console, alert = (
        serve([incident.agent]).sign_in("lead"),
        json.loads(Path(incident.__file__).with_name("alert.json").read_text()),
    )
    host_of(rt).world.services[incident.Service] = None
    path = "/api/agents/incident/runs?scope=acme&key_from=groupKey,alerts.status,alerts.startsAt"
    replies = at_once(*[lambda: console.post(path, json=alert)] * 3)
    assert sorted(reply.status_code for reply in replies) == [200, 200, 201] and len(rt.runs()) == 1
    alert["alerts"][0]["startsAt"] = "2026-03-02T09:30:00Z"
    assert console.post(path, json=alert).status_code == 201
    keyed = [console.post(path, json=alert, headers={"idempotency-key": "k"}).json()["id"] for _ in range(2)]
    assert keyed[0] == keyed[1] and len(rt.runs()) == 3
    assert "no field 'nothing'" in console.post(f"{path},nothing", json=alert).json()["detail"]


@pytest.mark.parametrize(("name", "status"), [("auditor", 403), ("rival", 404)])
def test_nobody_acts_without_standing(rt, serve, name, status):
    memory = tell(rt, shop.RememberedBudget(statement="Spend"), scope="acme")
    run, console = rt.run(shop.agent, shop.Purchase(item="x"), scope="acme"), serve().sign_in(name)
    head = rt.verify()
    for path, body in [
        *((f"runs/{run.id}/{what}", {}) for what in ("cancellation", "resumption", "reruns", "value")),
        *((f"memory/{memory.id}/{what}", {}) for what in ("confirmation", "revocation")),
        (f"requests/{rt.pending()[0].id}/decision", {"approve": False}),
    ]:
        assert console.post(f"/api/{path}", json=body).status_code == status, path
    assert console.post("/api/agents/purchases/runs?scope=acme", json={"item": "x"}).status_code == 403
    assert console.post("/api/memory", json={"text": "x", "scope": "acme"}).status_code == 403
    assert rt.verify() == head
    assert console.get(f"/runs/{run.id}").status_code == (200 if name == "auditor" else 404)


def test_a_key_is_free_again_once_its_run_is_pruned(rt):
    first, second = (rt.start(gated(), A(n=n), idempotency_key="k") for n in range(2))
    assert first == second != rt.start(gated(), A(), idempotency_key="k", scope="other")
    rt.resume(gated(), first)
    rt.prune(timedelta(0), by=OWNER)
    assert rt.get_run(rt.start(gated(), A(), idempotency_key="k")).status is Status.RUNNING


def test_each_alert_of_a_group_gets_one_run_however_the_group_is_sent_again(rt, serve):
    console = serve([incident.agent]).sign_in("lead")
    host_of(rt).world.services[incident.Service] = None
    first, second = ({"status": "firing", "labels": {"pod": pod}, "startsAt": "09:30"} for pod in "ab")
    path = "/api/agents/incident/runs?scope=acme&each=alerts&key_from=alerts.labels,alerts.startsAt"
    groups = [first], [first, second], [first | {"status": "resolved"}, second], [second]
    assert [console.post(path, json={"alerts": group}).status_code for group in groups] == [
        201,
        201,
        200,
        200,
    ]
    eventually(lambda: all(run.status is not Status.RUNNING for run in rt.runs()))
    assert sorted(len(rt.get_run(run.id).get(incident.Webhook).alerts) for run in rt.runs()) == [1, 1]
    assert "no list 'alerts'" in console.post(path, json={}).text


def test_a_time_copied_from_the_list_filters_it(rt, console):
    run = rt.start(shop.agent, shop.Purchase(item="x"), scope="acme")
    assert run in console.get("/runs", params={"since": "2030-01-01 00:00 UTC"}).text


def test_a_run_in_its_first_step_is_shown_running_and_its_cancel_form_keeps_still(rt, serve):
    agent, pages = Agent("slow"), []

    @agent.goal
    def crunch(a: A) -> Out:
        with watching(None):
            pages.extend(console.get(f"/runs/{id}{query}").text for query in ("", "?still=true&cancel=true"))
        return Out()

    console, id = serve([agent]).sign_in("lead"), rt.start(agent, A(), scope="acme")
    rt.resume(agent, id)
    assert all("<strong>crunch</strong>" in page and "None has begun" not in page for page in pages)
    assert [("http-equiv" in page, 'name="reason"' in page) for page in pages] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize("through", ["page", "api"])
def test_a_run_that_its_budget_stopped_goes_on_with_a_new_one(rt, serve, through):
    agent = gated()
    run = rt.run(agent, A(), scope="acme", budget=Budget(steps=1))
    console = serve([agent]).sign_in("lead")
    assert "Resume with this budget" in console.get(f"/runs/{run.id}").text
    assert console.submit(f"/runs/{run.id}/budget", **{"field.steps": "1"}).status_code == 400
    assert (
        serve([agent]).sign_in("auditor").submit(f"/runs/{run.id}/budget", **{"field.steps": "9"}).status_code
        == 403
    )
    if through == "page":
        console.submit(f"/runs/{run.id}/budget", **{"field.steps": "9"})
    else:
        console.post(f"/api/runs/{run.id}/resumption", json={"steps": 9})
    eventually(lambda: rt.get_run(run.id).status is Status.DONE)


@pytest.mark.parametrize("how", ["promotion", "confirm", "guard"])
def test_a_rerun_that_kept_an_effect_points_to_its_grant(rt, serve, how):
    tell(rt, scope="acme")
    agent = gated(effect=True) if how == "promotion" else Agent("payer")
    if how != "promotion":
        pay = agent.action(step("pay", B, a=A), effect=True, confirm="lead" if how == "confirm" else None)
        agent.goal(step("finish", Out, b=B))
    if how == "guard":
        agent.guard(pay)(step("check", Allow, a=A))
    run = rt.run(agent, A(), scope="acme")
    run = answer(rt, agent, run) if how == "confirm" else run
    [grant] = rt.why(run.id).grants
    again = rt.rerun(agent, run.id, from_step="finish", by=OWNER)
    assert f'href="/grants/{grant.id}"' in serve([agent]).sign_in("lead").get(f"/runs/{again.id}").text


def test_a_sleeping_run_says_until_when(rt, console):
    id = rt.start(shop.agent, shop.Purchase(item="x"), scope="acme", at=timedelta(days=2))
    assert "It sleeps until 2030-01-03 00:00 UTC" in console.get(f"/runs/{id}").text


def test_the_demo_console_takes_another_port_if_its_own_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert demo_console.free_port(port) != port
