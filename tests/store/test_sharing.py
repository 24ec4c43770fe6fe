"""Many tenants and machines on one database: locks, frozen writers, wrong clocks and newer releases."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from blackboard import Agent, Context, Loop, Message, Recall, Runtime, Status, StoreError
from blackboard._runtime import host_of
from blackboard.runtime.journal import Journal
from blackboard.store import EVERYWHERE, _locks, _retention, attachments, audit, grants, records, requests
from blackboard.store._schema import VERSION
from blackboard.testing import ScriptedModel
from tests.support import OWNER, A, Out, Tip, step, tell

CHAT = Agent("chat")
PLAIN = Agent("plain")
PLAIN.goal(step("finish", Out, a=A))


@CHAT.goal
def reply(message: Message, memory: Recall) -> Loop[Message]:
    return Loop([*memory.messages(), message], system="Be brief. " * 100)


@pytest.fixture
def pair(postgres):
    """The database as one process has it, and another process's runtime."""
    with Runtime(postgres) as one, Runtime(postgres, llm=ScriptedModel(respond=lambda _: "Hello.")) as other:
        yield host_of(one).db, other


@pytest.fixture
def threads():
    with ThreadPoolExecutor() as pool:
        yield pool


def chat(rt, scope, thread="t"):
    return rt.run(CHAT, Message.user("Hi"), by=OWNER, scope=scope, thread=thread).status


def is_held_up(future):
    time.sleep(0.4)
    return not future.done()


def test_a_blocked_tenant_leaves_threads_and_connections_for_the_others(pair):
    db, rt = pair

    async def main():
        with db.write("stuck"):
            turns = (
                rt.arun(CHAT, Message.user("Hi"), by=OWNER, scope="stuck", thread=f"t{n}") for n in range(20)
            )
            blocked = asyncio.gather(*turns)
            await asyncio.sleep(0.1)
            free = await asyncio.wait_for(
                rt.arun(CHAT, Message.user("Hi"), by=OWNER, scope="free", thread="t"), 15
            )
            assert not blocked.done()
        return {run.status for run in [free, *await blocked]}

    assert asyncio.run(main()) == {Status.DONE}
    assert rt.verify()


def test_a_frozen_write_is_undone_and_its_tenant_goes_on(pair, monkeypatch):
    db, rt = pair
    monkeypatch.setattr(_locks, "IDLE_SECONDS", 0.3)
    with pytest.raises(StoreError), db.write("stuck"):
        monkeypatch.undo()
        status = chat(rt, "stuck")
    assert status is Status.DONE


def test_a_lock_that_never_comes_is_an_error(pair, monkeypatch):
    db, rt = pair
    with db.write("stuck"):
        monkeypatch.setattr(_locks, "WAIT_SECONDS", 0.3)
        with pytest.raises(StoreError, match="kept the tenant 'stuck'"):
            rt.memory.observe("Hi", by=OWNER, source="s", scope="stuck")


def test_a_revocation_that_waits_for_one_tenant_lets_the_others_through(pair, threads):
    db, rt = pair
    tip = tell(rt, Tip(statement="A tip"))
    with db.write("stuck"):
        revoking = threads.submit(rt.revoke, tip.id, by=OWNER, reason="wrong")
        assert is_held_up(revoking)
        assert (chat(rt, "free"), revoking.done()) == (Status.DONE, False)
    assert revoking.result()


def test_a_conversation_holds_up_itself_and_changes_to_memory_and_no_other_conversation(pair, threads):
    db, rt = pair

    def meanwhile(tx):
        assert chat(rt, "shop", "other") is Status.DONE
        waiting = [threads.submit(chat, rt, "shop", "held")]
        assert is_held_up(waiting[0])
        waiting.append(threads.submit(tell, rt, Tip(statement="A tip"), scope="shop"))
        assert is_held_up(waiting[1])
        return waiting

    assert all(one.result() for one in db.change("shop", "held", meanwhile))
    assert rt.verify()


def test_a_scopes_messages_are_committed_in_the_order_of_their_numbers(pair, threads):
    db, rt = pair

    def meanwhile(tx):
        tx.number_in_order(["shop"])
        assert chat(rt, "shop/ann", "other") is Status.DONE
        turn = threads.submit(chat, rt, "shop", "other")
        assert is_held_up(turn)
        return turn

    assert db.change("shop", "held", meanwhile).result() is Status.DONE


@pytest.mark.parametrize(
    "change",
    [
        lambda tx, row: records.end(tx, [row.id], "superseded"),
        lambda tx, row: records.expire(tx, [row.id]),
        lambda tx, row: records.update(tx, [row.id], lifted=1),
        lambda tx, row: records.rewrite(tx, row),
        lambda tx, row: (records.delete(tx, [row.id]), records.insert(tx, [row])),
        lambda tx, row: grants.update(tx, ["grt_1"], state="revoked"),
        lambda tx, row: requests.update(tx, "req_1", state="denied"),
    ],
)
def test_a_change_that_other_conversations_could_see_is_done_again_alone(pair, change):
    db, rt = pair
    tip, shared = tell(rt, Tip(statement="A tip")), []

    def attempt(tx):
        shared.append(tx.shares_the_tenant)
        change(tx, records.load(tx, [tip.id])[tip.id])

    db.change("default", "t", attempt)
    assert shared == [True, False]


def test_an_attachment_that_is_being_used_again_outlives_its_last_owner(pair, threads):
    db, _ = pair
    text = '"data:image/png;base64,AAAA"'

    def drop():
        with db.write("one") as tx:
            attachments.drop(tx, ["first"])

    with db.write("one") as tx:
        attachments.put(tx, "first", text)
    with db.write("two") as tx:
        short = attachments.put(tx, "second", text)
        dropping = threads.submit(drop)
        assert is_held_up(dropping)
    dropping.result()
    with db.read() as tx:
        assert attachments.filled(tx, short) == text


def test_a_host_whose_clock_is_ahead_does_not_take_a_live_run(pair, postgres, monkeypatch):
    db, rt = pair
    run_id = rt.start(PLAIN, A())
    assert isinstance(Journal.acquire(db, run_id), Journal)
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 45)
    with Runtime(postgres) as fast:
        assert Journal.acquire(host_of(fast).db, run_id) is Status.RUNNING
        assert abs(host_of(fast).db.now() - true_time()) < 5


def test_a_correction_holds_although_the_first_value_came_from_a_fast_clock(rt, clock):
    clock.advance(hours=8)
    tell(rt, Tip(statement="The limit is 5000"), key="limit")
    clock.advance(hours=-8)
    assert tell(rt, Tip(statement="The limit is 50"), key="limit").state == "live"
    assert [one.text for one in rt.memory.browse(type=Tip)] == ["The limit is 50"]


def test_once_a_newer_release_has_migrated_the_next_write_is_refused(rt, open_rt, monkeypatch):
    monkeypatch.setattr("blackboard.runtime.journal._journal._BRIEFLY", 0)
    newer, agent = host_of(open_rt()).db, Agent("a")

    def migrate(a, ctx):
        with newer.write(EVERYWHERE) as tx:
            tx.connection.execute(VERSION.update().values(version_num="9999"))
        return Out()

    agent.goal(step("migrate", Out, migrate, a=A, ctx=Context))
    with pytest.raises(StoreError, match="moved to format 9999"):
        rt.run(agent, A())
    assert rt.get_run(rt.runs()[0].id).result is None
    with pytest.raises(StoreError, match="Upgrade typed-blackboard"):
        rt.memory.observe("Hi", by=OWNER, source="s")


def test_a_prune_in_batches_takes_a_run_together_with_its_reruns(rt, monkeypatch):
    monkeypatch.setattr(_retention, "_AT_A_TIME", 1)
    first = rt.run(PLAIN, A())
    ids = {first.id, rt.rerun(PLAIN, first.id, from_step="finish").id, rt.run(PLAIN, A(), scope="other").id}
    pruned = rt.prune(timedelta(0), by=OWNER)
    assert (sorted(pruned), rt.runs()) == (sorted(ids), [])


def test_a_scopes_runs_are_listed_whether_it_is_busy_or_quiet(rt, clock):
    ids = []
    for scope in ["quiet/a", "quiet", *["busy"] * 21]:
        ids.append(rt.start(PLAIN, A(), scope=scope))
        clock.advance(seconds=1)
    listed = [[run.id for run in rt.runs(scope=scope, limit=2)] for scope in ("quiet", "busy")]
    assert listed == [ids[1::-1], ids[:-3:-1]]
    assert rt.runs(scope="quiet", status=Status.DONE) == []


def test_a_message_that_waited_for_its_turn_is_still_older_than_what_was_said_meanwhile(rt, clock):
    agent = Agent("a")
    agent.goal(step("finish", Out, message=Message))
    run_id = rt.start(agent, Message.user("The limit is 5000"), by=OWNER, thread="t")
    clock.advance(seconds=1)
    tell(rt, Tip(statement="The limit is 50"), key="limit")
    rt.resume(agent, run_id)
    rt.memory.remember(Tip(statement="5000"), evidence=rt.memory.grep("5000"), key="limit")
    assert [one.text for one in rt.memory.browse(type=Tip)] == ["The limit is 50"]


def test_a_replay_has_a_steps_reads_in_order_whichever_chains_they_are_in(pair):
    db, rt = pair
    agent = Agent("a")
    for word in ("apples", "pears"):
        tell(rt, Tip(statement=word))

    @agent.goal
    def look(message: Message, memory: Recall) -> A:
        with db.noted_read("default", "another"):
            first = memory.search("apples")
        return A(text=f"{first[0].text} {memory.search('pears')[0].text}")

    with db.write("default") as tx:
        first_chain = tx.lane
    with db.noted_read("default", "a"), db.noted_read("default", "b") as tx:
        assert tx.lane != first_chain
        audit.log_each(tx, "padding", [("", {}, None, {})] * 100)
    run = rt.run(agent, Message.user("Hi"), by=OWNER, thread="t")
    assert rt.replay(agent, run.id).same


def test_a_burst_of_revocations_is_not_slowed_by_a_wait_that_is_over(pair, monkeypatch):
    db, rt = pair
    tips, pauses, sleep = [tell(rt, Tip(statement=f"Tip {n}")) for n in range(20)], [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: pauses.append(seconds) or sleep(seconds))

    async def main():
        with db.write("stuck"):
            revoking = asyncio.gather(*(rt.arevoke(tip.id, by=OWNER) for tip in tips))
            await asyncio.sleep(0.6)
        return await revoking

    assert len(asyncio.run(main())) == 20
    assert len(pauses) < 10


def test_an_import_may_pause_for_longer_than_other_writes(pair, tmp_path, monkeypatch):
    _, rt = pair
    (tmp_path / "notes.md").write_text("A note.")
    monkeypatch.setattr(_locks, "IDLE_SECONDS", 0.3)
    assert rt.memory.load(tmp_path, by=OWNER, progress=lambda done, total: time.sleep(0.5))
