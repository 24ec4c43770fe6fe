from datetime import timedelta
from pathlib import Path

import pytest

from blackboard import (
    Agent,
    AuditError,
    AuthorityError,
    Context,
    Escalate,
    NotFound,
    Promote,
    Reject,
    Status,
)
from blackboard.memory import Retrieval, Said
from blackboard.store import audit, tables
from blackboard.testing import ScriptedModel
from tests.support import (
    MEMBER,
    OWNER,
    A,
    B,
    Habit,
    Out,
    Pass,
    Tip,
    answer,
    at_once,
    gated,
    step,
    tell,
)

MARKER = "xyzzyplugh"


def test_revoking_a_source_cascades_lists_finished_runs_and_has_a_dry_run(rt):
    memo, other = tell(rt, source="wiki"), tell(rt, Tip(statement="t"), source="chat")
    done, waiting = rt.run(gated(), A()), rt.run(gated(confirm="lead"), A())
    preview = rt.revoke(source="wiki", by=OWNER, dry_run=True)
    assert rt.memory.record(memo.id).state == "live"
    assert rt.revoke(source="wiki", by=OWNER) == preview
    assert (len(preview.records), preview.finished, preview.replanned) == (2, (done.id,), (waiting.id,))
    assert (rt.memory.record(memo.id).state, rt.memory.record(other.id).state, rt.pending()) == (
        "revoked",
        "live",
        [],
    )


def test_undoing_takes_equal_authority_or_being_the_speaker(rt):
    memo = tell(rt)
    for attempt in (lambda by: rt.revoke(memo.id, by=by), lambda by: rt.erase("owner", by=by)):
        with pytest.raises(AuthorityError):
            attempt(MEMBER)
        assert memo.id in attempt(type(OWNER)("owner")).records
    with pytest.raises(NotFound):
        rt.revoke(memo.id, by=OWNER)


def test_revoking_what_an_effect_stood_on_or_advice_that_was_read_stops_the_run(rt):
    advised = Agent("advised")
    advised.action(step("read", B, tips=list[Tip]))
    advised.goal(step("finish", Out, b=B), confirm="lead")
    for agent, memo in (
        (gated(effect=True, confirm="lead"), tell(rt)),
        (advised, tell(rt, Tip(statement="t"))),
    ):
        run = rt.run(agent, A())
        assert rt.revoke(memo.id, by=OWNER).stopped == (run.id,)
        assert rt.resume(agent, run.id).status is Status.STOPPED


def test_a_revocation_just_before_a_step_starts_keeps_it_from_starting(open_rt):
    other, started = open_rt(), []
    memo = tell(other)

    def last_moment(event):
        if type(event).__name__ == "StepStarted" and event.step == "shortcut":
            other.revoke(memo.id, by=OWNER)

    run = open_rt(listeners=[last_moment]).run(
        gated(effect=True, shortcut=lambda **_: started.append(1)), A()
    )
    assert (run.actions, started) == (["long_way", "finish"], [])


def test_in_a_race_no_use_of_a_grant_follows_its_revocation(rt, open_rt):
    other, agent = open_rt(), gated(lambda habit, a: Escalate(Pass(), to="lead"), effect=True)
    for n in range(8):
        memo, run = tell(rt, scope=f"t{n}"), rt.run(agent, A(), scope=f"t{n}")
        rt.decide(rt.pending(run_id=run.id)[0].id, by=OWNER, approve=True)
        run, reach = at_once(
            lambda run=run: rt.resume(agent, run.id), lambda memo=memo: other.revoke(memo.id, by=OWNER)
        )
        assert "shortcut" not in run.actions or run.id in reach.stopped + reach.finished
    assert rt.verify()


def test_why_tells_how_things_stood_then(rt):
    memo = tell(rt, by=MEMBER, confidence=0.8)
    run = answer(
        rt, agent := gated(lambda habit, a: Escalate(Pass(), to="lead")), rt.run(agent, A()), reason="fine"
    )
    rt.memory.confirm(memo.id, by=OWNER)
    rt.revoke(memo.id, by=OWNER)
    [grant] = rt.why(run.id).grants
    assert (grant.removed, grant.approvers, grant.memories[0].confidence) == (("long_way",), ("owner",), 0.8)
    assert "member (MEMBER) in chat" in str(rt.why(run.id)) and "now revoked" in str(rt.why(run.id))


def everything_stored(rt):
    with rt._db.read() as tx:
        rows = repr([tx.all(table.select()) for table in tables.metadata.sorted_tables]).encode()
    files = Path(rt._db.name).parent.iterdir() if "://" not in rt._db.name else ()
    return rows + b"".join(file.read_bytes() for file in files)


def test_erasure_leaves_no_trace_and_spares_everyone_else(open_rt):
    person = type(OWNER)("erasable-name", OWNER.authority, {"lead"})
    rt = open_rt(
        llm=ScriptedModel(respond=str),
        retrieval=Retrieval(embed=lambda texts: [[1.0, len(t)] for t in texts]),
    )
    said = rt.memory.observe_many(Said(f"{MARKER} {n}", person, "chat") for n in range(1000))
    kept = tell(rt, Tip(statement="another's words"), MEMBER)
    rt.memory.summarize(said[:3])
    tell(rt, Tip(statement=MARKER), person), tell(rt, Habit(statement=MARKER), person)
    rt.memory.fork("default", "heir", by=OWNER)
    assert rt.memory.search(MARKER)

    def echo(tips, ctx):
        ctx.remember(Tip(statement=f"echo {tips}"))
        return B(text=ctx.llm.text(str(tips)))

    echoing = Agent("echo")
    echoing.action(step("echo", B, echo, tips=list[Tip], ctx=Context))
    echoing.goal(step("finish", Out, lambda b: Out(text=b.text), b=B))
    finished = rt.run(echoing)
    rt.run(gated(lambda habit, a: Reject(habit.statement)), A())
    rt.run(gated(lambda habit, a: Promote(Pass(), habit.statement)), A())
    rt.run(gated(lambda habit, a: Reject()), A(text=MARKER), by=person)
    confirming = gated(lambda habit, a: Reject(), confirm="lead")
    answer(rt, confirming, rt.run(confirming, A()), approve=False, by=person, reason=MARKER)
    waiting = rt.run(gated(lambda habit, a: Escalate(Pass(), to="lead", reason=habit.statement)), A())

    head = rt.verify()
    rt.erase(person.name, by=OWNER)
    stored = everything_stored(rt)
    assert MARKER.encode() not in stored and person.name.encode() not in stored
    assert {record.text for record in rt.memory.everything()} == {kept.text}
    assert (rt.pending(), rt.get_run(waiting.id).status, rt.get_run(finished.id).result) == (
        [],
        Status.STOPPED,
        None,
    )
    assert "since erased" in str(rt.why(finished.id))
    assert rt.verify(head)


def test_pruning_leaves_no_edge_behind_and_erasure_still_reaches_what_the_run_wrote(rt):
    person, agent = type(OWNER)("erasable-name", OWNER.authority), gated(confirm="lead")

    def note(a, tips, ctx):
        ctx.remember(Tip(statement=a.text))
        return B()

    agent.action(step("note", B, note, a=A, tips=list[Tip], ctx=Context), cost=0)
    tell(rt, Tip(statement="advice")), tell(rt, Habit(statement=MARKER), person)
    escalating = gated(lambda habit, a: Escalate(Pass(), to="lead"))
    runs = [rt.run(agent, A(text=MARKER), by=person), rt.run(escalating, A())]
    asked = [request.id for request in rt.pending()]
    rt.cancel(runs[0].id, reason=MARKER)
    answer(rt, escalating, runs[1], reason=MARKER)
    assert len(rt.prune(timedelta(0), by=OWNER)) == 2
    with rt._db.read() as tx:
        edges = repr(tx.all(tables.edges.select()))
    assert not any(id in edges for id in (*asked, *(run.id for run in runs)))
    rt.erase(person.name, by=OWNER)
    assert MARKER.encode() not in everything_stored(rt) and rt.verify()


def test_a_fact_that_someone_else_also_stated_survives_erasure(rt):
    tell(rt), tell(rt, by=type(OWNER)("second", OWNER.authority), source="wiki")
    rt.erase("owner", by=OWNER)
    assert [record.speakers for record in rt.memory.browse(type=Habit)] == [("second",)]


E = tables.audit.c


@pytest.mark.parametrize(
    "tampering",
    [
        [tables.audit.update().where(E.seq == 2).values(facts="{}")],
        [tables.audit.update().where(E.seq == 2).values(actor="someone else")],
        [tables.audit.update().where(E.seq == 2).values(actor=None, salt=None, content=None)],
        [tables.audit.delete().where(E.seq == 2)],
        [tables.audit.update().where(E.seq == a).values(seq=b) for a, b in ((1, 99), (2, 1), (99, 2))],
        [tables.audit.delete().where(E.seq > 3)],
    ],
    ids=["edited", "renamed", "blanked", "removed", "reordered", "cut"],
)
def test_verify_finds_tampering(rt, tampering):
    tell(rt)
    rt.run(gated(), A())
    head = rt.verify()
    assert {"observe", "remember", "read", "verdict", "grant", "use"} <= {
        event.kind for event in audit.events(rt._db)
    }
    with rt._db.write(None) as tx:
        for statement in tampering:
            tx.run(statement)
    with pytest.raises(AuditError):
        rt.verify(head)
