"""Telling people that something waits."""

import base64
import hmac
import json

import pytest
from standardwebhooks import Webhook

from blackboard import Escalate, InputError
from blackboard.hosting import Config
from blackboard.hosting._notices import Notices
from tests.console.test_signing_in import listening
from tests.support import OWNER, A, Habit, Pass, at_once, eventually, gated, tell


@pytest.fixture
def hook():
    class Hook(list):
        status = 200

    got = Hook()
    with listening(lambda path, headers, body: got.append((headers, body)) or (got.status, {})) as url:
        got.config = lambda **more: {
            "console_url": "http://127.0.0.1:8400",
            "webhook": {"url": url, "secret": "s", **more},
        }
        yield got


def ask(rt):
    tell(rt, Habit(statement="private <!channel>"), scope="acme")
    run = rt.run(gated(lambda habit, a: Escalate(Pass(), "lead", reason=habit.statement)), A(), scope="acme")
    return rt.pending(run_id=run.id)[0]


def test_the_console_sends_a_signed_link_that_holds_no_memory_text(rt, serve, hook):
    asked = ask(rt)
    with serve(**hook.config()):
        [(headers, body)] = eventually(lambda: hook)
    assert f"http://127.0.0.1:8400/requests/{asked.id}" in json.loads(body)["text"] and b"private" not in body
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(b's', signed, 'sha256')).decode()}"
    )


def test_text_is_sent_only_if_asked_for_and_cannot_mention_anyone(rt, hook):
    ask(rt)
    Notices(rt, Config(**hook.config(include_text=True))).send_due()
    assert "private &lt;!channel&gt;" in json.loads(hook[0][1])["text"]


def test_a_failed_notice_is_tried_again_by_any_process_and_sent_once(rt, open_rt, hook, clock):
    ask(rt)
    senders, hook.status = [Notices(one, Config(**hook.config())) for one in (rt, open_rt())], 500
    for sender in senders:
        sender.send_due()
    assert len(hook) == 1
    hook.status = 200
    for _ in range(2):
        clock.advance(hours=1)
        assert at_once(*(sender.send_due for sender in senders)) == [None, None]
    assert len(hook) == 2


def test_nobody_is_told_of_a_request_that_was_answered_meanwhile(rt, hook, clock):
    asked, sender, hook.status = ask(rt), Notices(rt, Config(**hook.config())), 500
    sender.send_due()
    rt.decide(asked.id, by=OWNER, approve=True)
    clock.advance(hours=1)
    sender.send_due()
    assert len(hook) == 1


def test_a_secret_without_its_padding_signs_as_the_standards_library_expects(rt, hook):
    asked, secret = ask(rt), "whsec_" + base64.b64encode(b"x" * 32).decode().rstrip("=")
    Notices(rt, Config(**hook.config(secret=secret))).send_due()
    [(headers, body)] = hook
    assert Webhook(secret).verify(body, dict(headers))["id"] == asked.id


@pytest.mark.parametrize("secret", ["whsec_", "whsec_a"])
def test_a_secret_that_is_cut_short_is_refused_at_the_start(rt, hook, secret):
    with pytest.raises(InputError, match="copied all of it"):
        Notices(rt, Config(**hook.config(secret=secret)))
