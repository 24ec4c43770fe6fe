"""Sessions, wrong tokens, and an OpenID Connect provider on loopback."""

import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from blackboard import InputError
from blackboard.hosting._config import hash_token
from tests.console.conftest import PEOPLE
from tests.support import OWNER


def test_a_session_is_not_the_token_and_ends_by_time_sign_out_erasure_or_a_new_token(rt, serve, clock):
    def ends(how):
        console = serve().sign_in("lead")
        [(name, cookie)] = console.cookies.items()
        assert cookie != "lead" and console.get("/").status_code == 200
        console = how(console) or console
        console.cookies.set(name, cookie)
        return "Your session has ended" in console.get("/").text

    assert not ends(lambda console: serve())
    assert ends(lambda console: clock.advance(hours=12))
    assert ends(lambda console: console.submit("/sign-out") and None)
    assert ends(lambda console: rt.erase("lead", by=OWNER) and None)
    assert ends(
        lambda console: serve(principals={"lead": PEOPLE["lead"] | {"token_sha256": hash_token("new")}})
    )


def test_a_wrong_token_says_so_and_attempts_are_limited(serve):
    console = serve()
    replies = [console.post("/sign-in", data={"token": "wrong"}) for _ in range(10)]
    assert {reply.status_code for reply in replies} == {401} and "token is not known" in replies[0].text
    limited = console.post("/sign-in", data={"token": "lead"})
    assert limited.status_code == 429 and int(limited.headers["retry-after"]) <= 60
    codes = [
        console.get("/api/runs", headers={"authorization": "Bearer wrong"}).status_code for _ in range(101)
    ]
    assert codes[-2:] == [401, 429]


@pytest.mark.parametrize(
    ("asked", "lands"),
    [
        ("/runs?status=failed", "/runs?status=failed"),
        ("//example.test", "/"),
        ("/\\example.test", "/"),
        ("http://x", "/"),
    ],
)
def test_a_deep_link_survives_signing_in_and_leads_nowhere_else(serve, asked, lands):
    console = serve()
    assert 'name="next" value="/runs?status=failed"' in console.get("/runs?status=failed").text
    reply = console.post("/sign-in", data={"token": "lead", "next": asked}, follow_redirects=False)
    assert reply.headers["location"] == lands


@contextmanager
def listening(answer):
    """A server on loopback. `answer` is given each request's path, headers and body, and returns a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, data = answer(
                self.path, self.headers, self.rfile.read(int(self.headers.get("content-length", 0)))
            )
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

        do_GET = do_POST

        def log_message(self, *given): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Provider:
    def __init__(self):
        self.key = self.signs_with = ECKey.generate_key("P-256", {"kid": "one"})
        self.claims = {"email": "lead", "groups": ["readers", "unlisted"]}

    def answer(self, path, headers, body):
        if path == "/keys":
            return 200, {"keys": [self.key.as_dict(private=False)]}
        if path == "/me":
            return 200, self.user_info
        if path != "/token":
            places = {
                "authorization_endpoint": "/authorize",
                "token_endpoint": "/token",
                "jwks_uri": "/keys",
                "userinfo_endpoint": "/me",
                "issuer": "",
            }
            return 200, {name: self.url + end for name, end in places.items()} | {
                "id_token_signing_alg_values_supported": ["ES256"]
            }
        proof = hashlib.sha256(parse_qs(body.decode())["code_verifier"][0].encode()).digest()
        assert base64.urlsafe_b64encode(proof).decode().rstrip("=") == self.asked["code_challenge"][0]
        assert headers["authorization"] == f"Basic {base64.b64encode(b'console:dummy').decode()}"
        usual = {"iss": self.url, "aud": "console", "sub": "1", "nonce": self.asked["nonce"][0]}
        claims = usual | {"iat": int(time.time()), "exp": int(time.time()) + 60} | self.claims
        return 200, {
            "access_token": "a",
            "token_type": "Bearer",
            "id_token": jwt.encode({"alg": "ES256", "kid": "one"}, claims, self.signs_with),
        }

    def sign_in(self, console, state=None):
        sent = console.get("/sign-in/provider?next=/runs", follow_redirects=False).headers["location"]
        self.asked = parse_qs(urlsplit(sent).query)
        return console.get(
            "/sign-in/callback", params={"code": "c", "state": state or self.asked["state"][0]}
        )


@pytest.fixture
def provider(serve, monkeypatch):
    monkeypatch.setenv("BLACKBOARD_OIDC_SECRET", "dummy")
    made = Provider()
    with listening(made.answer) as made.url:
        groups = {
            "readers": {"scopes": {"acme": {"authority": "read-only"}}},
            "owners": {"scopes": PEOPLE["lead"]["scopes"]},
        }
        made.config = {
            "oidc": {"issuer": made.url, "client_id": "console"},
            "groups": groups,
            "console_url": "http://127.0.0.1",
        }
        made.console = serve(**made.config)
        yield made


@pytest.mark.parametrize(("groups", "may_add"), [(["readers"], False), (["readers", "owners"], True)])
def test_groups_give_the_standing_and_a_name_gives_none(provider, groups, may_add):
    provider.claims["groups"] = groups
    landed = provider.sign_in(provider.console)
    assert (landed.status_code, landed.url.path) == (200, "/runs")
    assert ("Add to memory" in provider.console.get("/memory").text) == may_add


@pytest.mark.parametrize(
    "fault",
    [
        {"aud": "another"},
        {"iss": "http://127.0.0.1:1"},
        {"nonce": "old"},
        {"exp": 1},
        {"groups": ["unlisted"]},
        {"email_verified": False},
        {"email": None},
        "key",
        "state",
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_answer_that_cannot_be_trusted_signs_nobody_in(provider, fault):
    provider.claims |= fault if isinstance(fault, dict) else {}
    if fault == "key":
        provider.signs_with = ECKey.generate_key("P-256")
    assert provider.sign_in(provider.console, "forged" if fault == "state" else None).status_code in (
        401,
        403,
    )
    assert provider.console.get("/").status_code == 401


def test_a_missing_secret_is_named_at_the_start(provider, serve, monkeypatch):
    monkeypatch.delenv("BLACKBOARD_OIDC_SECRET")
    with pytest.raises(InputError, match="BLACKBOARD_OIDC_SECRET is not set"):
        serve(**provider.config)


@pytest.mark.parametrize(("subject", "status"), [("1", 200), ("2", 401)])
def test_groups_may_come_from_user_info_about_the_same_person(provider, subject, status):
    provider.user_info = {"sub": subject, "groups": provider.claims.pop("groups")}
    assert provider.sign_in(provider.console).status_code == status


def test_the_sign_in_page_has_an_address_of_its_own(serve):
    assert 'name="token"' in serve().get("/sign-in").raise_for_status().text
