import re

import pytest
from fastapi.testclient import TestClient

from blackboard.console import create_app
from blackboard.hosting import Config
from blackboard.hosting._config import hash_token
from tests.console import shop

STANDINGS = {
    "lead": {"acme": {"authority": "owner", "roles": ["lead"]}},
    "deputy": {"acme": {"authority": "member", "roles": ["lead"]}},
    "local": {"acme/shop": {"authority": "owner", "roles": ["lead"]}},
    "clerk": {"acme": {"authority": "member"}},
    "auditor": {"acme": {"authority": "read-only"}},
    "root": {"*": {"authority": "owner"}},
    "rival": {"globex": {"authority": "owner", "roles": ["lead"]}},
}
PEOPLE = {name: {"token_sha256": hash_token(name), "scopes": scopes} for name, scopes in STANDINGS.items()}


class Console(TestClient):
    """Its tokens are the people's names."""

    def sign_in(self, name):
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.post("/sign-in", data={"token": name}).text)[
            1
        ]
        self.headers["authorization"] = f"Bearer {name}"
        return self

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})


@pytest.fixture
def serve(rt):
    def served(agents=(shop.agent,), **config):
        app = create_app(rt, Config(**{"principals": PEOPLE} | config), agents)
        return Console(app, base_url="http://127.0.0.1")

    return served


@pytest.fixture
def console(serve):
    return serve().sign_in("lead")
