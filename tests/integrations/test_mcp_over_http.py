"""A Toolbox against a server on loopback that keeps sessions, as most deployed ones do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from blackboard import Agent, Authority, InputError, Loop, Message, NotPerformed, Runtime, Status
from blackboard.integrations._mcp_toolbox import Toolbox
from blackboard.testing import ScriptedModel
from tests.support import A, B, step

TOKEN = {"Authorization": "Bearer dummy"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method = asked["method"]
        if method == server.hangs_on:
            server.closing.wait(20)
        elif self.headers["authorization"] != TOKEN["Authorization"] or method == server.refuses:
            self.answer(401)
        elif method == "initialize":
            info = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "s", "version": "1"},
            }
            self.answer(200, asked, info)
        elif self.headers["mcp-session-id"] != str(server.session):
            self.answer(404 if self.headers["mcp-session-id"] else 400)
        elif method == "tools/list":
            self.answer(200, asked, {"tools": [{"name": "put", "inputSchema": {"type": "object"}}]})
        elif method == "tools/call":
            server.calls.append(asked["params"]["arguments"])
            self.answer(200, asked, {"content": [{"type": "text", "text": "ok"}]})
            server.session += len(server.calls) == 1
        else:
            self.answer(202)

    def answer(self, status, asked=None, result=None):
        body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}).encode() if asked else b""
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("mcp-session-id", str(self.server.session))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments): ...


@pytest.fixture
def served():
    """It restarts after its first call."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.session, server.calls, server.hangs_on, server.closing = 1, [], None, threading.Event()
        server.refuses = None
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


class Bearer(httpx2.Auth):
    def auth_flow(self, request):
        request.headers.update(TOKEN)
        yield request


@pytest.mark.parametrize("way_in", [{"headers": TOKEN}, {"auth": Bearer()}])
def test_a_server_that_wants_a_token_and_restarts_serves_each_effect_once_in_every_run(served, way_in):
    agent = Agent("a")
    tools = Toolbox(served.url, trust=Authority.OWNER, **way_in).declare(agent)
    agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[tools["put"]])
    for run in range(2):
        calls = [ScriptedModel.call("put", n=2 * run + n) for n in range(2)]
        assert Runtime(llm=ScriptedModel(*calls, "done")).run(agent).status is Status.DONE
    assert served.calls == [{"n": n} for n in range(4)]


def test_a_missing_token_names_the_remedy(served):
    with pytest.raises(NotPerformed, match=r"401.*headers="):
        Toolbox(served.url).declare(Agent("a"))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["initialize", "tools/list"])
def test_a_server_that_never_answers_is_given_up_on(served, method):
    served.hangs_on = method
    with pytest.raises(NotPerformed, match="did not answer in"):
        Toolbox(served.url, headers=TOKEN, timeout=1).declare(Agent("a"))


def test_headers_need_a_url():
    with pytest.raises(InputError, match="env="):
        Toolbox(["python", "server.py"], headers=TOKEN)


def test_an_effect_that_is_not_let_in_is_known_not_to_have_happened(served):
    served.refuses = "tools/call"
    Toolbox(served.url, headers=TOKEN).action(agent := Agent("a"), "put", takes=A, makes=B)
    assert isinstance(Runtime().run(agent, A(), goal=B).error, NotPerformed)


def test_a_token_with_a_line_break_is_refused_without_being_shown():
    with pytest.raises(InputError, match="Strip it") as raised:
        Toolbox("http://127.0.0.1:9", headers={"Authorization": "Bearer dummy\n"})
    assert "dummy" not in str(raised.value)
