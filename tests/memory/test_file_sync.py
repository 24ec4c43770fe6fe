"""Files as people keep them: long, edited, and loosely written."""

import json
import os
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blackboard import Agent, InputError, Recall, Runtime, render
from blackboard.memory import Preference, Skill
from blackboard.memory.importers._sections import LONGEST, sections
from blackboard.testing import ScriptedModel
from tests.support import MEMBER, OWNER, STRANGER, Habit, Out, Tip, step

FILLER = "Keep it plain and short. " * 60


def guide(day="Tuesday", top=""):
    return (
        f"---\ntitle: Guide\n---\n{top}# Project\n\n## Style\n{FILLER}\n\n```sh\n# no heading\n```\n\n"
        f"## Releases\nWe deploy on {day}.\n\nTesting\n-------\n{FILLER}\n"
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (later := path.stat().st_mtime + len(text) + 100, later))
    return path


def live(rt):
    return sorted(record.text for record in rt.memory.browse())


def skill(folder, body="Do it.", name="tidy"):
    return write(
        folder / name / "SKILL.md", f"---\ndescription: Use when: asked to {name}\nhint: [a] [b]\n---\n{body}"
    )


def test_a_long_file_is_cut_at_its_headings_and_synced_by_content(rt, tmp_path):
    first = rt.memory.load(write(tmp_path / "AGENTS.md", guide()), by=MEMBER)
    assert [(one.heading, one.line) for one in first] == [
        ("Project > Style", 4),
        ("Project > Releases", 13),
        ("Project > Testing", 16),
    ]
    assert '"heading": "Project > Releases", "line": 13' in render(rt.memory.search("deploy", limit=1))
    cited = rt.memory.remember(Tip(statement="Tuesdays"), evidence=[first[1]])
    second = rt.memory.load(write(tmp_path / "AGENTS.md", guide("Thursday", top="\n\n")), by=MEMBER)
    assert [new.id == old.id for new, old in zip(second, first, strict=True)] == [True, False, True]
    assert second[2].line == rt.memory.record(first[2].id).line == 18
    assert [rt.memory.record(one.id).state == "live" for one in (first[1], cited, second[1])] == [
        False,
        False,
        True,
    ]
    rt.verify()


@pytest.mark.slow
@given(
    st.lists(
        st.sampled_from(
            ["# A\n", "b\n===\n", "```\n", "\n", "東" * 1500, "word " * 500, "- x\n", "[a]: b\n", "\u2028"]
        ),
        max_size=25,
    )
)
def test_cutting_loses_nothing_and_bounds_each_part(pieces):
    text = "".join(pieces).strip()
    found = sections(text)
    assert "".join("".join(one.text.split()) for one in found) == "".join(text.split())
    assert all(len(one.text.encode()) <= 2 * LONGEST for one in found)


def test_an_appended_line_adds_one_record_and_a_removed_file_is_superseded(rt, tmp_path):
    for lines in (['{"text": "a"}'], ['{"text": "a"}', '{"text": "b"}']):
        rt.memory.load(write(tmp_path / "log.jsonl", "\n".join(lines)), by=MEMBER)
    gone = write(tmp_path / "notes/c.md", "c")
    rt.memory.load(write(tmp_path / "notes/d.md", "d").parent, by=MEMBER)
    gone.unlink()
    rt.memory.load(gone.parent, by=MEMBER)
    assert live(rt) == ["a", "b", "d"] and len(rt.memory.everything()) == 4


def test_files_with_one_name_and_weaker_importers_undo_nothing(rt, tmp_path):
    for folder, text in [("one", "a"), ("two", "b"), ("three", "b"), ("three", "c")]:
        rt.memory.load(write(tmp_path / folder / "README.md", text), by=MEMBER)
    [weak] = rt.memory.load(write(tmp_path / "one/README.md", "x"), by=STRANGER)
    assert live(rt) == ["a", "b", "c", "x"]
    rt.revoke(weak.id, by=STRANGER)
    rt.memory.load(tmp_path / "one/README.md", by=OWNER)
    assert live(rt) == ["b", "c", "x"]


@pytest.mark.parametrize("what", ["memory", "observation"])
def test_a_revoked_skill_stays_revoked_even_if_it_is_changed_and_changed_back(rt, tmp_path, what):
    folder = skill(tmp_path / "skills").parents[1]
    [first] = rt.memory.load_skills(folder, by=MEMBER)
    rt.revoke(first.id if what == "memory" else first.provenance.evidence[0], by=OWNER)
    for body, bodies in [("Do it.", []), ("Do it well.", ["Do it well."]), ("Do it.", [])]:
        rt.memory.load_skills(skill(folder, body).parents[1], by=MEMBER)
        assert [one.value(Skill).body for one in rt.memory.browse(type=Skill)] == bodies


def test_a_memory_follows_its_file_through_edits_and_back(rt, tmp_path):
    for n, date in [(1, "2026-01-01"), (2, "2026-01-01"), (2, "2026-02-02"), (1, "2020-02-02")]:
        line = {
            "text": "limit",
            "type": "Habit",
            "key": "k",
            "fields": {"n": n},
            "date": date,
            "confidence": None,
        }
        [loaded] = rt.memory.load(write(tmp_path / "m.jsonl", json.dumps(line)), by=MEMBER)
        [found] = rt.memory.browse(type=Habit)
        assert (found.id, found.value(Habit).n, f"{found.at:%F}") == (loaded.id, n, date)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("2026-03-04.md", "Hi"),
        ("journal_2026_03_04.md", "Hi"),
        ("2020-01-01.md", "# Notes\n\n**Date:** 4th March 2026\n\nHi"),
        ("a.md", "---\ndate: 4 Mar 2026\n---\nHi"),
        ("a.md", "---\ncreated_at: March 4, 2026\n---\nHi"),
        ("a.jsonl", '{"text": "Hi", "created_at": 1772625600000}'),
        ("a.json", '[\n  {"text": "Hi", "created_at": "2026-03-04T10:00:00Z"}\n]'),
    ],
)
def test_a_files_own_date_is_used(tmp_path, name, text):
    [record] = Runtime().memory.load(write(tmp_path / name, text), by=MEMBER)
    assert f"{record.at:%F}" == "2026-03-04"


@pytest.mark.parametrize("front", ["title: a: b\nauthority untrusted", "title: a: b\nauthority: [untrusted"])
def test_front_matter_that_could_be_misread_is_refused(tmp_path, front):
    with pytest.raises(InputError, match=r"a\.md"):
        Runtime().memory.load(write(tmp_path / "a.md", f"---\n{front}\n---\nHi"), by=OWNER)


def test_a_decision_record_keeps_its_title_and_status_and_what_is_skipped_is_named(tmp_path, caplog):
    rt, folder = Runtime(), tmp_path / "adr"
    write(
        folder / "1.md",
        "---\ntype: Decision\ntitle: Storage: use MySQL\nstatus: superseded\n---\nIt is known.",
    )
    write(folder / ".draft.md", "x"), write(folder / "plan.pdf", "x")
    (folder / "link.md").symlink_to(write(tmp_path / "private.md", "x"))
    rt.memory.load(folder, by=MEMBER)
    assert '"title": "Storage: use MySQL", "status": "superseded"' in render(rt.memory.search("mysql"))
    assert all(name in caplog.text for name in (".draft.md", "plan.pdf", "link.md", "fields of a Decision"))
    assert live(rt) == ["It is known."]


def test_a_model_can_list_every_skill_and_read_a_long_one(tmp_path):
    rt, agent, body = Runtime(), Agent("a"), " ".join(f"step{n}" for n in range(4000))
    for n in range(44):
        skill(tmp_path / "skills", name=f"s{n}")
    (tmp_path / "skills/linked").symlink_to(skill(tmp_path / "elsewhere", body, "long").parent)
    (tmp_path / "skills/s0/circle").symlink_to(tmp_path / "skills")
    [long] = [one for one in rt.memory.load_skills(tmp_path / "skills", by=MEMBER) if one.key == "long"]

    def use(memory):
        _, list_skills, read = memory.tools()
        assert "page=2" in list_skills() and (list_skills() + list_skills(2)).count("Use when: asked") == 45
        pages = [json.loads(read(long.id, page).split("\n")[2])["content"]["text"] for page in (1, 2, 3)]
        return Out(text=json.loads("".join(pages))["body"])

    agent.goal(step("use", Out, use, memory=Recall))
    assert rt.run(agent).result.text == body


def test_render_says_what_it_left_out():
    memory = Runtime().memory
    big, small = (memory.observe(text, by=MEMBER, source="s") for text in ("x" * 9000, "y"))
    assert re.search(rf'"y".*left_out_for_lack_of_room": 1.*{big.id}', render([big, small]), re.DOTALL)


def test_a_long_import_tells_of_its_progress(tmp_path):
    heard, lines = [], (json.dumps({"text": str(n)}) for n in range(600))
    Runtime().memory.load(
        write(tmp_path / "a.jsonl", "\n".join(lines)), by=MEMBER, progress=lambda *now: heard.append(now)
    )
    assert heard == [(500, 600), (600, 600)]


@pytest.mark.parametrize("key", [None, lambda preference: "contact"], ids=["the model's key", "a function's"])
def test_a_later_extracted_preference_replaces_an_earlier_one(key):
    def proposing(way):
        proposal = {"memory": {"statement": f"{way} them", "value": way}, "quote": way}
        return {"proposals": [proposal | ({} if key else {"key": "Contact"})]}

    memory = Runtime(llm=(model := ScriptedModel(proposing("e-mail"), proposing("phone")))).memory
    for text in ("e-mail me", "phone me"):
        memory.extract(
            memory.observe(text, by=MEMBER, source="chat", at=datetime(2026, 3, 4, tzinfo=UTC)),
            Preference,
            key=key,
        )
    assert memory.profile()["contact"].value == "phone" and len(memory.browse(type=Preference)) == 1
    assert '"member" on Wednesday, 2026-03-04' in model.prompts[1] and (
        '["contact"]' in model.prompts[1]
    ) == (not key)


def test_revoked_words_stay_out_under_another_name_importer_or_cut(rt, tmp_path, caplog):
    file = write(tmp_path / "d/sub/a.md", guide())
    rt.revoke(rt.memory.load(tmp_path / "d", by=MEMBER)[1].id, by=OWNER)
    rt.memory.load(file, by=MEMBER)
    assert len(live(rt)) == 2
    rt.memory.load(file.rename(file.with_name("b.md")).parents[1], by=OWNER)
    rt.memory.load(write(file, guide().replace(FILLER, "Short.")).parents[1], by=MEMBER)
    assert "Tuesday" not in str(live(rt)) and "holds the revoked" in caplog.text


def test_revoking_one_subjects_record_bars_no_others(tmp_path):
    def load(*subjects):
        lines = (json.dumps({"text": "Is allergic", "subject": subject}) for subject in subjects)
        return rt.memory.load(write(tmp_path / "a.jsonl", "\n".join(lines)), by=MEMBER)

    rt = Runtime()
    rt.revoke(load("a", "b")[0].id, by=OWNER)
    assert [one.state for one in load("a", "b", "c")] == ["revoked", "live", "live"]


@pytest.mark.parametrize("emptied", [False, True])
def test_a_file_that_was_also_loaded_alone_is_missed_when_it_goes(tmp_path, emptied):
    rt, file = Runtime(), write(tmp_path / "d/a.md", "a")
    rt.memory.load(file.parent, by=MEMBER), rt.memory.load(file, by=MEMBER)
    write(file, "") if emptied else file.unlink()
    rt.memory.load(file if emptied else file.parent, by=MEMBER)
    assert live(rt) == []


def test_front_matter_is_read_as_it_is_written(tmp_path):
    text = "---\nsubject: 0123\ntitle: 12:30\nstatus: no\ncreated: 2026-02-30\ntype: [a, b]\n---\nHi"
    [record] = Runtime().memory.load(write(tmp_path / "a.md", text), by=MEMBER)
    assert (record.subject, record.title, record.status) == ("0123", "12:30", "no")
    [record] = Runtime().memory.load(write(tmp_path / "a.md", "---\n# Never on Friday\n---\nHi"), by=MEMBER)
    assert "Friday" in record.text
