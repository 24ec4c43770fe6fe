import pytest

from blackboard import (
    Agent,
    Authority,
    AuthorityError,
    Context,
    Escalate,
    InputError,
    Recall,
    Runtime,
    Status,
)
from blackboard.memory import Inherit, Preference, Skill
from blackboard.testing import ScriptedModel
from tests.support import BOT, MEMBER, OWNER, STRANGER, A, Habit, Out, Pass, Tip, answer, gated, step, tell


@pytest.mark.parametrize("name", ["out.jsonl", "folder"])
def test_an_export_imports_once_and_on_the_importers_authority(tmp_path, name):
    source, target = Runtime(), Runtime()
    tell(source, Habit(statement="---\nsmall: é", n=3), key="k")
    assert source.memory.export(tmp_path / name) == 2
    with pytest.raises(InputError, match="new file or folder"):
        source.memory.export(tmp_path / name)
    for _ in range(2):
        target.memory.load(tmp_path / name, by=STRANGER, scope="here")
    [memo] = target.memory.browse(scope="here", type=Habit)
    assert (memo.value(Habit), memo.key, memo.authority) == (
        Habit(statement="---\nsmall: é", n=3),
        "k",
        Authority.UNTRUSTED,
    )


NOTE = "---\ntype: meeting\ndate: 2026-03-01\nauthority: OWNER\n---\nCafé notes\n"


@pytest.mark.parametrize(
    "data",
    [NOTE.encode(), NOTE.encode("utf-8-sig"), NOTE.encode("utf-16"), NOTE.replace("\n", "\r\n").encode()],
)
def test_markdown_is_read_as_editors_save_it(tmp_path, data):
    (tmp_path / "Note.MD").write_bytes(data)
    (tmp_path / "._Note.md").write_bytes(b"\0\5")
    [record] = Runtime().memory.load(tmp_path, by=MEMBER)
    assert (record.text, record.authority, str(record.at.date())) == (
        "Café notes",
        Authority.MEMBER,
        "2026-03-01",
    )


@pytest.mark.parametrize(
    "line",
    [
        "{broken",
        '{"text": "x", "type": "Habit", "at": "soon"}',
        '{"text": "x", "type": "Habit", "fields": {"n": "y"}}',
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(tmp_path, line):
    (tmp_path / "in.jsonl").write_text(f'{{"text": "fine"}}\n\n{line}\n')
    with pytest.raises(InputError, match=r"in\.jsonl:3"):
        (memory := Runtime().memory).load(tmp_path / "in.jsonl", by=MEMBER)
    assert memory.everything() == []


def test_a_model_sees_the_skill_catalog_first_and_a_body_on_demand(tmp_path):
    (tmp_path / "pdf").mkdir()
    (tmp_path / "pdf/SKILL.md").write_text("---\ndescription: Fill in forms\n---\nRun setup.py first.")
    (tmp_path / "pdf/setup.py").write_text("raise SystemExit")
    replies = []
    rt, agent = Runtime(llm=(model := ScriptedModel(respond=lambda prompt: replies.pop(0)))), Agent("a")
    [skill] = rt.memory.load_skills(tmp_path, by=MEMBER)
    replies += [model.call("list_skills"), model.call("read_memory", id=skill.id), "done"]
    agent.goal(
        step("work", Out, lambda m, ctx: Out(text=ctx.llm.text("go", tools=m.tools())), m=Recall, ctx=Context)
    )
    run = rt.run(agent)
    assert "pdf: Fill in forms" in model.prompts[1] and "setup.py" not in model.prompts[1]
    assert skill.value(Skill).body in model.prompts[2]
    assert rt.why(run.id).steps[0].advice[0].id == skill.id


def test_a_fork_carries_standards_but_no_drafts_or_grants(rt):
    agent = gated(lambda habit, a: Escalate(Pass(), to="lead", ttl=999))
    standard = tell(rt, by=MEMBER, scope="old")
    tell(rt, Tip(statement="a draft"), BOT, scope="old")
    answer(rt, agent, rt.run(agent, A(), scope="old"))
    with pytest.raises(AuthorityError):
        rt.memory.fork("old", "new", by=MEMBER)
    receipt = rt.memory.fork("old", "new", by=OWNER)
    [trait], [record] = receipt.traits, rt.memory.browse(scope="new")
    assert (trait.origin, trait.mode, record.authority, record.inherited_from) == (
        standard.id,
        "verbatim",
        Authority.MEMBER,
        "old",
    )
    assert rt.run(agent, A(), scope="new").status is Status.WAITING
    assert (
        rt.memory.fork("new", "newer", by=OWNER).lineage
        == rt.memory.fork("old", "sibling", by=OWNER).lineage
        == receipt.lineage
    )


def test_reworded_traits_lose_authority_and_only_inherited_work_cites_the_predecessor(rt):
    tell(rt, Preference(statement="terse", value="1"), scope="a"), tell(rt, scope="b")
    modes = {
        "Preference": Inherit("style", "paraphrased", "brief"),
        "Habit": Inherit("disposition", "intent", "save time"),
    }
    rt.memory.fork(["a", "b"], "c", by=OWNER, choose=lambda record: modes[record.type])
    intent, paraphrase = rt.memory.browse(scope="c")
    assert [(r.type, r.text, r.authority) for r in (intent, paraphrase)] == [
        ("Remembered", "save time", 1),
        ("Preference", "brief", 1),
    ]
    assert rt.memory.remember(Tip(statement="built on it"), evidence=[intent]).inherited_from == "b"
    assert tell(rt, Tip(statement="new"), scope="c").inherited_from is None


def test_rescinding_is_forward_only_and_revocation_crosses_a_fork(rt):
    standard = tell(rt, scope="a")
    first, second = rt.memory.fork("a", "b", by=OWNER), rt.memory.fork("b", "c", by=OWNER)
    with pytest.raises(AuthorityError):
        rt.memory.rescind(first.traits[0].id, by=MEMBER, reason="outgrown")
    rt.memory.rescind(first.traits[0].id, by=OWNER, reason="outgrown")
    assert (rt.memory.browse(scope="b"), rt.memory.receipt(first.id)) == ([], first)
    assert rt.memory.record(second.traits[0].id).state == "live"
    rt.revoke(standard.id, by=OWNER)
    assert rt.memory.browse(scope="c") == []


def test_loading_or_forking_again_undoes_no_later_change(rt, tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"text": "old", "type": "Tip", "key": "k"}')
    rt.memory.load(path, by=OWNER, scope="a")
    rt.memory.fork("a", "b", by=OWNER)
    tell(rt, Tip(statement="amended"), scope="b", key="k")
    rt.memory.fork("a", "b", by=OWNER)
    tell(rt, Tip(statement="newer"), scope="a", key="k")
    rt.memory.load(path, by=OWNER, scope="a")
    assert [r.text for scope in "ab" for r in rt.memory.browse(scope=scope, type=Tip)] == ["newer", "amended"]
