"""A class is known by what it is, and a name means nothing beyond telling things apart."""

import importlib
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, create_model

from blackboard import (
    Agent,
    All,
    DefinitionError,
    Escalate,
    InputError,
    Remembered,
    Runtime,
    Status,
    Verdict,
    Wait,
)
from blackboard.board import MigrationError, class_of, pack
from blackboard.memory import Episode, Preference
from tests.support import OWNER, A, B, Out, Pass, answer, step, tell


class Event(BaseModel): ...


class Batch(BaseModel):
    events: list[Event]


GITHUB, GITLAB = (
    create_model("Push", __base__=Event, __module__=name, n=(int, 0)) for name in ("github", "gitlab")
)


@pytest.mark.parametrize("cls", [GITHUB, GITLAB], ids=["earlier", "later"])
def test_a_step_gets_its_values_own_class_among_several_of_one_name(rt, open_rt, cls):
    agent, got = Agent("a"), []
    agent.goal(
        step("handle", Out, lambda e, b: got.extend([e, *b.events]) or Out(), e=Event, b=Batch),
        confirm="lead",
    )
    answer(open_rt(), agent, rt.run(agent, cls(), Batch(events=[GITLAB(), GITHUB()])))
    assert list(map(type, got)) == [cls, GITLAB, GITHUB]


def test_a_class_that_the_step_would_not_get_is_refused(rt):
    (agent := Agent("a")).goal(step("handle", Out, e=GITHUB))
    with pytest.raises(InputError, match=r"github\.Push, not gitlab\.Push"):
        rt.run(agent, GITLAB())
    (agent := Agent("a")).goal(step("handle", Out, e=Event))
    stale, _latest = (create_model("Tag", __base__=Event) for _ in range(2))
    with pytest.raises(InputError, match="defined again"):
        rt.run(agent, stale())


class Message(BaseModel):
    text: str


def test_a_result_is_read_without_the_agent_whatever_libraries_have_a_class_of_its_name(rt, open_rt):
    (agent := Agent("a")).goal(step("reply", Message, lambda: Message(text="hi")))
    run = rt.run(agent)
    assert importlib.import_module("anthropic.types").Message
    assert open_rt().get_run(run.id).result == Message(text="hi")
    assert class_of({"type": "Message", "data": {"text": "hi"}}) is Message
    with pytest.raises(MigrationError, match=r"could be gitlab\.Push or github\.Push"):
        class_of(pack(GITHUB()) | {"homes": ["moved.Push"]})


def test_a_users_own_classes_are_not_taken_for_the_built_in_ones(rt, clock, tmp_path):
    episode = create_model("Episode", __base__=Remembered, season=(int, ...))
    (agent := Agent("pilot")).goal(step("watch", Out, lambda seen: Out(n=len(seen)), seen=list[episode]))
    own = tell(rt, episode(statement="the pilot", season=1), key="first")
    rt.run(agent, episode=True)
    assert rt.run(agent).result.n == 1
    assert own in rt.memory.search("pilot") and own not in rt.memory.browse(type=Episode)
    rt.memory.export(tmp_path / "all.jsonl")
    assert [one.type for one in rt.memory.load(tmp_path / "all.jsonl", by=OWNER, scope="copy")].count(
        "Episode"
    ) == 2
    clock.advance(days=999)
    assert len(rt.memory.forget(scope="default", by=OWNER)) == 1 and rt.memory.get(own.id)
    tell(rt, create_model("Preference", __base__=Remembered)(statement="own"), key="own")
    tell(rt, Preference(statement="built in", value="x"), key="built in")
    assert list(rt.memory.profile()) == ["built in"]
    assert tell(rt, source="fork_notes").source == "fork_notes"


def test_a_users_own_conversation_is_not_the_thread(rt):
    conversation = create_model("Conversation", __module__="mine", topic=(str, ...))
    (agent := Agent("a")).goal(step("talk", Out, lambda c: Out(text=c.topic), c=conversation))
    assert rt.run(agent, conversation(topic="owls"), by=OWNER, thread="t").result.text == "owls"


def test_a_steps_name_means_nothing(rt):
    (agent := Agent("a")).promotion(step("blanked", Verdict[Pass], lambda: Escalate(Pass(), to="blanked")))
    rt.run(agent, goal=Pass)
    assert rt.verify()
    (agent := Agent("a")).goal(step("first", Out, lambda: 1 / 0))
    agent.goal(step("ask_outcome", Wait[Out], lambda: Wait("?")), cost=2)
    run = rt.run(agent)
    assert (run.status, run.error) == (Status.WAITING, None)


class Upload(BaseModel):
    due: datetime
    image: bytes


def test_a_step_gets_what_a_direct_call_would(rt):
    agent = Agent("a")

    @agent.goal
    def postpone(upload: Upload, parts: All[A]) -> Upload:
        return Upload(due=upload.due + timedelta(days=len(parts)), image=upload.image)

    upload = Upload(
        due=datetime(2030, 3, 30, 12, tzinfo=ZoneInfo("Europe/Berlin")), image=b"\x89PNG\r\n\x1a\n\xff"
    )
    result = rt.run(agent, upload, (A(),)).result
    assert result == postpone(upload, [A()]) and result.due.astimezone(UTC).hour == 10


CELL = """
@agent.action
def make(a: A) -> B:
    return B(n={n})
"""


@pytest.mark.parametrize("files", [("<cell 1>", "<cell 2>"), ("<cell>", "<cell>")])
def test_a_notebook_cell_that_runs_again_replaces_its_step(files):
    notebook = {"agent": (agent := Agent("a")), "A": A, "B": B}
    for n, file in enumerate(files):
        exec(compile("\n" * n + CELL.format(n=n), file, "exec"), notebook)  # noqa: S102
        if n == 0:
            agent.goal(step("finish", Out, lambda b: Out(n=b.n), b=B), after=notebook["make"])
        assert Runtime().run(agent, A()).result.n == n


def test_two_steps_of_one_name_in_one_file_or_from_two_are_still_a_mistake():
    one, two = ({"agent": Agent("a"), "A": A, "B": B} for _ in range(2))
    exec(CELL.format(n=1) * 2, one)  # noqa: S102
    for namespace in (two, dict(two)):
        exec(CELL.format(n=1), namespace)  # noqa: S102
    for namespace in (one, two):
        with pytest.raises(DefinitionError, match="same name"):
            namespace["agent"].check()
