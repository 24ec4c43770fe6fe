"""Messages and attachments as values: on the board, in JSON, and in the store."""

import base64
import random
from datetime import timedelta

import pytest
from pydantic import BaseModel, create_model

from blackboard import Agent, Authority, File, Image, InputError, Message, Principal, Status, Wait
from blackboard.board import pack, unpack, validated
from blackboard.store.tables import attachments, metadata
from tests.support import MEMBER, OWNER, A, Out, answer, step

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(50_000)


class Ticket(BaseModel):
    photo: Image
    said: list[Message] = []
    raw: bytes = b""


def test_they_survive_the_board_and_json(tmp_path):
    (path := tmp_path / "notes.md").write_text("東京")
    message = Message.user("Look", Image(PNG), File(path), File(b"%PDF-1.7 \xff"))
    ticket = Ticket(photo=Image(PNG), said=[message], raw=b"\xff")
    assert (
        unpack(pack(ticket), Ticket) == ticket
        and Message.model_validate_json(message.model_dump_json()) == message
    )
    assert [part.media_type for part in message.parts[1:]] == ["image/png", "text/plain", "application/pdf"]
    assert (message.text, message.parts[2].name, message.parts[2].text) == ("Look", "notes.md", "東京")
    sent = {"text": "Look", "parts": [{"data": base64.b64encode(PNG).decode()}]}
    assert validated(Message, sent) == Message.user("Look", Image(PNG))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Image(b"BM not one"), "PNG, JPEG"),
        (lambda: Image(b""), "empty"),
        (lambda: Image("https://example.com/a.png"), "fetches no URL"),
        (lambda: Image(PNG + bytes(10_000_000)), "over the limit"),
        (lambda: File(b"PK\x03\x04\xff"), "neither a PDF nor"),
        (lambda: Message.user(PNG), "Wrap it"),
        (lambda: validated(Message, {"parts": [{"data": "not base64!"}]}), "Base64"),
    ],
)
def test_what_no_model_could_read_is_refused_with_a_remedy(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_a_class_of_your_own_may_have_the_same_name(rt):
    own, agent = create_model("Message", n=(int, 1)), Agent("a")
    agent.goal(
        step("both", Out, lambda mine, theirs: Out(n=mine.n, text=theirs.text), mine=own, theirs=Message)
    )
    assert rt.run(agent, own(), Message.user("hi")).result == Out(n=1, text="hi")


def passing_it_on():
    agent = Agent("a")
    agent.action(step("file", Ticket, lambda said: Ticket(photo=said.parts[1], said=[said]), said=Message))
    agent.goal(step("show", Image, lambda ticket: ticket.photo, ticket=Ticket), confirm="lead")
    return agent


def stored(rt):
    with rt._db.read() as tx:
        rest = repr(
            [tx.all(table.select()) for table in metadata.tables.values() if table is not attachments]
        )
        assert len(rest) < 30_000
        return [bytes(row.data) for row in tx.all(attachments.select())]


@pytest.mark.parametrize("ending", ["erase", "prune", "purge"])
def test_an_attachment_is_stored_once_and_goes_with_the_last_run_that_holds_it(rt, open_rt, ending):
    said, agent = Message.user("Look", Image(PNG)), passing_it_on()
    first, second = (rt.run(agent, said, by=by, purge=ending == "purge") for by in (MEMBER, OWNER))
    assert stored(rt) == [PNG] and "image/png, 50,008 bytes" in rt.pending()[0].shown
    for run, name, left in ((first, "member", [PNG]), (second, "owner", [])):
        assert answer(
            open_rt(), agent, run, by=Principal("clerk", Authority.MEMBER, {"lead"})
        ).result == Image(PNG)
        if ending == "erase":
            rt.erase(name, by=OWNER)
        elif ending == "prune":
            rt.prune(timedelta(0), by=OWNER)
        assert stored(rt) == left


def test_an_attachment_in_an_answer_goes_with_its_sender(rt):
    agent = Agent("a")
    agent.goal(step("ask", Wait[Image], lambda: Wait("A photo?")))
    rt.send((run := rt.run(agent)).id, Image(PNG), by=MEMBER)
    assert rt.resume(agent, run.id).status is Status.DONE and stored(rt) == [PNG]
    rt.erase("member", by=OWNER)
    assert stored(rt) == []


@pytest.mark.parametrize(
    "text",
    [
        '"\\/image/png:' + "0" * 64 + '"',
        "data:image/png;base64,AAA=",
        "data:a;base64,AAB=",
        'x"data:a;base64,AAAA',
    ],
)
def test_text_that_looks_like_an_attachment_stays_as_it_is(rt, text):
    agent = Agent("a")
    agent.goal(step("copy", Out, lambda a: Out(text=a.text), a=A))
    assert rt.get_run(rt.run(agent, A(text=text)).id).result.text == text
