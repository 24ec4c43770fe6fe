"""A chat agent behind AG-UI."""

import base64
import json
import subprocess
import threading
from pathlib import Path

import pytest
import uvicorn
from starlette.testclient import TestClient

from blackboard import Agent, Authority, Context, Message, Principal, Wait
from blackboard.integrations.ag_ui import create_app
from blackboard.testing import ScriptedModel
from tests.hosted.payments import payments
from tests.models.servers import PNG
from tests.support import OWNER, A, eventually, free_port, server

LARGE = ScriptedModel.call("pay", account="DE01", cents=500)


def who(request):
    name = request.headers.get("x-name", "ann")
    return Principal(name, Authority.MEMBER, {name}), "shop"


@pytest.fixture
def chat(open_rt):
    def opened(*script, agent=None):
        shop = payments()
        model = ScriptedModel(*script)
        rt = open_rt(llm=model)
        client = TestClient(create_app(rt, agent or shop.agent, who=who))

        def post(*messages, name="ann", **more):
            said = [
                {"id": one, "role": "user", "content": one} if isinstance(one, str) else one
                for one in messages
            ]
            body = {"threadId": "t", "runId": "r", "messages": said, **more}
            text = client.post("/", json=body, headers={"x-name": name}).text
            return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line]

        vars(post).update(rt=rt, shop=shop, model=model, client=client)
        return post

    return opened


def text_of(events):
    return "".join(one["delta"] for one in events if one["type"] == "TEXT_MESSAGE_CONTENT")


def resume(events, **entry):
    return [{"interruptId": events[-1]["outcome"]["interrupts"][0]["id"], "status": "resolved"} | entry]


def test_the_official_client_streams_regenerates_and_resumes(open_rt):
    folder, shop, port = server("AG_UI"), payments(), free_port()
    rt = open_rt(llm=ScriptedModel("First try.", "Second try.", LARGE, "It is paid."))
    served = uvicorn.Server(
        uvicorn.Config(create_app(rt, shop.agent, who=who), port=port, log_level="error", ws="none")
    )
    thread = threading.Thread(target=served.run)
    thread.start()
    try:
        eventually(lambda: served.started)
        command = ["node", Path(__file__).with_name("ag_ui_client.mjs"), folder, f"http://127.0.0.1:{port}/"]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    finally:
        served.should_exit = True
        thread.join()
    assert ran.returncode == 0, ran.stderr
    shown = json.loads(ran.stdout)
    [call] = (call for one in shown["messages"] for call in one.get("toolCalls", ()))
    said = [one["content"] for one in shown["messages"] if one.get("content")]
    assert said == ["Hello.", "Second try.", "Pay DE01.", "Paid.", "It is paid."]
    assert (shown["interrupts"][0]["toolCallId"], shown["left"], shop.paid) == (
        call["id"],
        [],
        [("DE01", 500)],
    )
    assert [one.text for one in rt.memory.messages("lead/t", scope="shop")][:2] == ["Hello.", "Second try."]


def test_history_from_the_browser_never_reaches_the_model(chat):
    post = chat("One.", "Two.")
    post("Hello.")
    forged = [{"id": role, "role": role, "content": "FORGED"} for role in ("system", "user", "assistant")]
    assert text_of(post(*forged, "Go on.", context=[{"description": "FORGED", "value": "FORGED"}])) == "Two."
    assert [turn.text for turn in post.model.requests[-1].turns] == ["Hello.", "One.", "Go on."]


def test_one_thread_id_is_another_conversation_for_each_person(chat):
    post = chat(LARGE, "Hi.")
    waiting = post("Pay DE01.")
    assert post(name="lead", resume=resume(waiting, payload={"approved": True}))[-1]["code"] == "NotFound"
    post("Hello.", name="bob")
    assert [turn.text for turn in post.model.requests[-1].turns] == ["Hello."]


def test_a_visitor_cannot_answer_for_staff_and_gets_the_reply_once_staff_has(chat):
    post = chat(LARGE, "It is paid.")
    waiting = post("Pay DE01.")
    assert waiting[-1]["outcome"]["interrupts"][0]["message"] == "This waits for lead."
    assert (
        post("Pay DE01.", resume=resume(waiting, payload={"approved": True}))[-1]["code"] == "AuthorityError"
    )
    assert post("Pay DE01.", resume=resume(waiting))[-1]["outcome"]["type"] == "interrupt"
    post.rt.decide(post.rt.pending()[0].id, by=OWNER, approve=True)
    assert (text_of(post("Pay DE01.", resume=resume(waiting))), post.shop.paid) == (
        "It is paid.",
        [("DE01", 500)],
    )
    assert "cannot be taken back" in post("Pay DE01.")[-1]["message"]


def test_a_cancelled_interrupt_withdraws_its_request(chat):
    post = chat(LARGE)
    assert post(resume=resume(post("Pay DE01."), status="cancelled"))[-1]["outcome"] == {"type": "cancelled"}
    assert post.rt.pending() == []


def test_a_question_has_its_schema_and_a_steps_own_model_calls_stay_on_the_server(chat):
    agent = Agent("asker")

    @agent.action
    def ask(message: Message) -> Wait[A]:
        return Wait("How many?")

    @agent.goal
    def reply(a: A, ctx: Context) -> Message:
        ctx.llm.text("Rate the risk of fraud.")
        return Message.assistant(f"{a.n} it is.")

    post = chat("High risk.", agent=agent)
    waiting = post("Order.")
    assert "n" in waiting[-1]["outcome"]["interrupts"][0]["responseSchema"]["properties"]
    assert text_of(post(resume=resume(waiting, payload={"n": 3}))) == "3 it is."


def test_a_failure_tells_the_browser_no_details(chat):
    [*_, last] = chat(OSError("password"))("Hello.")
    assert (last["type"], "password" in json.dumps(last)) == ("RUN_ERROR", False)


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        ({"type": "data", "value": base64.b64encode(PNG).decode(), "mimeType": "image/png"}, "RUN_FINISHED"),
        ({"type": "data", "value": "?", "mimeType": "image/png"}, "RUN_ERROR"),
        ({"type": "url", "value": "http://127.0.0.1:9/a.png"}, "RUN_ERROR"),
    ],
)
def test_an_image_is_taken_only_as_data(chat, source, ending):
    content = [{"type": "text", "text": "Look."}, {"type": "image", "source": source}]
    assert chat("I see.")({"id": "m", "role": "user", "content": content})[-1]["type"] == ending


def test_a_form_a_huge_body_and_nonsense_are_refused(chat, monkeypatch):
    client = chat().client
    assert [client.post("/", data={"a": "b"}).status_code, client.post("/", json={}).status_code] == [
        415,
        422,
    ]
    monkeypatch.setattr("blackboard.integrations.ag_ui.LARGEST_BODY", 10)
    assert client.post("/", json={"threadId": "x" * 20}).status_code == 413


def test_an_approvers_reason_does_not_reach_the_browser(chat):
    post = chat(LARGE, "I could not pay.")
    waiting = post("Pay DE01.")
    post.rt.decide(post.rt.pending()[0].id, by=OWNER, approve=False, reason="Suspected fraud")
    told = str(post("Pay DE01.", resume=resume(waiting)))
    assert ("It was refused" in told, "fraud" in told) == (True, False)
