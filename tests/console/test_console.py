import re

import pytest
from fastapi.testclient import TestClient

from blackboard import Escalate, InputError, Runtime, Status
from blackboard.console import create_app
from blackboard.hosting import Config, load_config
from blackboard.hosting._config import hash_token
from tests.support import OWNER, A, Habit, Pass, eventually, gated, tell

HOSTILE = "<script>alert(1)</script>"
SCOPES = {
    "lead": ("acme", ["lead"]),
    "local": ("acme/shop", ["lead"]),
    "viewer": ("acme", []),
    "rival": ("acme-corp", ["lead"]),
}


@pytest.fixture
def site():
    people = {
        name: {"token_sha256": hash_token(name), "scopes": {scope: {"authority": "owner", "roles": roles}}}
        for name, (scope, roles) in SCOPES.items()
    }
    rt, agent = Runtime(), gated(lambda habit, a: Escalate(Pass(), to="lead", ttl=3600))
    with TestClient(
        create_app(rt, Config(principals=people), [agent]), base_url="http://127.0.0.1"
    ) as client:
        client.rt, client.memo = rt, tell(rt, Habit(statement=HOSTILE), scope="acme")
        client.run = rt.run(agent, A(), scope="acme/shop")
        client.asked = rt.pending()[0]
        yield client


def bearer(name):
    return {"authorization": f"Bearer {name}"}


def sign_in(site, name):
    return re.search(r'name="csrf" value="(\w+)"', site.post("/sign-in", data={"token": name}).text)[1]


def test_every_route_needs_a_token(site):
    described = site.get("/api/openapi.json", headers=bearer("lead")).json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods] + [
        ("get", "/api/openapi.json")
    ]
    routes += [("get", path) for path in ("/", "/runs", "/runs/x", "/memory", "/memory/x", "/revoke/x")]
    routes += [("post", path) for path in ("/sign-in", "/sign-out", "/requests/x", "/revoke/x")]
    assert {site.request(method, path, headers=bearer("wrong")).status_code for method, path in routes} == {
        401
    }
    with pytest.raises(InputError, match="blackboard token"):
        create_app(site.rt, Config())


@pytest.mark.parametrize(
    ("name", "approve", "code"),
    [
        ("lead", True, 200),
        ("lead", "yes", 422),
        ("viewer", True, 403),
        ("local", True, 403),
        ("rival", True, 404),
    ],
)
def test_deciding_takes_the_role_wherever_the_yes_would_hold_and_resumes_the_run(site, name, approve, code):
    assert (
        site.post(
            f"/api/requests/{site.asked.id}/decision", json={"approve": approve}, headers=bearer(name)
        ).status_code
        == code
    )
    assert eventually(
        lambda: site.rt.get_run(site.run.id).status is (Status.DONE if code == 200 else Status.WAITING)
    )


def test_a_value_that_a_local_approver_gives_holds_for_that_run_alone(site):
    body = {"approve": True, "value": {"n": 0}}
    assert (
        site.post(f"/api/requests/{site.asked.id}/decision", json=body, headers=bearer("local")).status_code
        == 200
    )
    assert site.rt.run(site.app.state.agents["gated"], A(), scope="acme/payments").status is Status.WAITING


def test_nobody_sees_another_scope_even_through_a_fork(site):
    csrf = sign_in(site, "rival")
    for path in (
        f"/runs/{site.run.id}",
        f"/memory/{site.memo.id}",
        f"/revoke/{site.memo.id}",
        "/memory?scope=acme",
    ):
        assert site.get(path).status_code == 404
    assert site.post(f"/revoke/{site.memo.id}", data={"csrf": csrf}).status_code == 404
    assert (
        site.get("/api/requests", headers=bearer("rival")).json()
        == site.get("/api/runs", headers=bearer("rival")).json()
        == []
    )
    [trait] = site.rt.memory.fork("acme", "acme-corp", by=OWNER).traits
    assert site.memo.id not in site.get(f"/memory/{trait.id}").text


def test_forms_are_guarded_sizes_are_limited_and_text_stays_text(site):
    csrf, path = sign_in(site, "lead"), f"/requests/{site.asked.id}"
    assert site.post(path, data={"choice": "approve"}).status_code == 403
    assert (
        site.post(
            path, data={"choice": "approve", "csrf": csrf}, headers={"origin": "http://127.0.0.1:1"}
        ).status_code
        == 403
    )
    assert site.post(f"/api{path}/decision", json={"approve": True}).status_code == 401
    assert (
        site.post(path, data={"choice": "approve", "csrf": csrf, "reason": "x" * 1_100_000}).status_code
        == 413
    )
    assert len(site.rt.pending()) == 1
    for shown in ("/", f"/runs/{site.run.id}", "/memory?query=alert", f"/memory/{site.memo.id}"):
        page = site.get(shown)
        assert "&lt;script&gt;" in page.text and HOSTILE not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]


def test_an_empty_scope_is_refused_wherever_none_means_every_scope(tmp_path):
    with Runtime() as rt:
        for look in (rt.pending, rt.runs, rt.memory.pending, rt.memory.everything):
            with pytest.raises(InputError, match="scope"):
                look(scope="")
        with pytest.raises(InputError, match="run_id"):
            rt.pending(run_id="")
        with pytest.raises(InputError, match="scope"):
            rt.memory.export(tmp_path / "all.jsonl", scope="")


def test_a_config_is_loaded_from_a_path_that_is_a_string(tmp_path):
    (tmp_path / "blackboard.toml").write_text('database = "here.db"', encoding="utf-16")
    assert load_config(str(tmp_path / "blackboard.toml")).database == str(tmp_path / "here.db")
