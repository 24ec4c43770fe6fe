"""Loops through the real SDKs, against servers that are as strict as the hosted ones."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations

from blackboard import InputError, Runtime, Status
from blackboard.store.migrations.versions import tenth
from tests.models.servers import APIS, Says, _completion, error, mocked, whole
from tests.support import A, answer
from tests.tools.desk import desk

WRITE = Says(tool=("write", {"path": "a"}))


def test_a_loop_goes_on_when_claude_refuses_thinking_from_before_a_tool_was_withdrawn():
    def bound_to_its_prefix(request):
        body = json.loads(request.content)
        if "OPAQUE" in json.dumps(body) and "block_binding" not in body.get("thinking", {}):
            words = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            return error(400, words, "invalid_request_error")
        return "done"

    made = desk(max_runs=1)
    model, sent = mocked("anthropic", WRITE, bound_to_its_prefix, name="claude-opus-5-5")
    run = Runtime(llm=model).run(made.agent, A())
    assert (run.status, made.written) == (Status.DONE, ["a"])
    assert [tool["name"] for tool in sent[-1]["tools"]] == ["read"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "words",
    [
        "Input is too long for requested model.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "the request exceeds the available context size, try increasing it",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Your input exceeds the context window of this model.",
    ],
)
def test_a_loop_makes_room_however_the_provider_says_that_it_is_full(api, words):
    read = Says(tool=("read", {"path": "x" * 500}))
    model, _ = mocked(api, read, error(400, words, "invalid_request_error"), "done")
    assert Runtime(llm=model).run(desk().agent, A()).result.text == "done"


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
def test_what_a_model_said_beside_its_call_is_its_answer_if_it_then_says_nothing(api):
    model, sent = mocked(api, Says("I have written it.", tool=WRITE.tool), "")
    assert Runtime(llm=model).run(desk().agent, A()).result.text == "I have written it."
    assert len(sent) == 2


def test_what_a_model_said_beside_a_call_that_failed_is_no_answer():
    model, _ = mocked("anthropic", Says("I have written it.", tool=("write", {})), "", "I could not.")
    assert Runtime(llm=model).run(desk().agent, A()).result.text == "I could not."


def test_arguments_that_were_cut_off_go_back_as_valid_json():
    body = _completion(WRITE)
    body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"path": "a'
    made = desk()
    model, sent = mocked("openai-chat", Says(body=body), WRITE, "done")
    assert Runtime(llm=model).run(made.agent, A()).status is Status.DONE
    *_, call, result = sent[1]["messages"]
    assert json.loads(call["tool_calls"][0]["function"]["arguments"])
    assert "could not be read" in result["content"]
    assert made.written == ["a"]


@pytest.mark.parametrize("api", APIS)
def test_a_loop_that_waits_in_the_released_format_sends_its_reasoning_back(api, tmp_path):
    made = desk(confirm="lead")
    model, sent = mocked(api, WRITE, "done")
    with Runtime(tmp_path / "a.db", llm=model) as rt:
        run = rt.run(made.agent, A())
    body = whole(api, WRITE)
    as_released = body.get("content") or body.get("output") or body["choices"][0]["message"]
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        [(content,)] = db.execute("SELECT content FROM journal WHERE kind = 'reply'")
        content = json.dumps(json.loads(content) | {"native": as_released})
        db.execute("UPDATE journal SET content = ? WHERE kind = 'reply'", [content])
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/a.db", poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        tenth.upgrade()
    with Runtime(tmp_path / "a.db", llm=model) as rt:
        assert answer(rt, made.agent, run).status is Status.DONE
    assert "OPAQUE" in json.dumps(sent[1])
    assert "<think" not in json.dumps(sent[1])


def test_resuming_a_loop_with_no_model_changes_nothing(tmp_path):
    made = desk(confirm="lead")
    with Runtime(tmp_path / "a.db", llm=mocked("openai", WRITE, "done")[0]) as rt:
        run = rt.run(made.agent, A())
        with Runtime(tmp_path / "a.db") as bare, pytest.raises(InputError, match="--model"):
            answer(bare, made.agent, run)
        assert rt.resume(made.agent, run.id).status is Status.DONE
