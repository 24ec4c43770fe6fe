"""The kinds of file that people keep notes in, and the flaws that a real folder has."""

import json
from datetime import UTC, datetime

import pytest

from blackboard import InputError
from tests.support import MEMBER


def load(rt, folder, files, only=""):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return rt.memory.load(folder / only, by=MEMBER)


def texts(records):
    return sorted(record.text for record in records)


@pytest.fixture
def vault(tmp_path):
    return tmp_path / "vault"


@pytest.mark.parametrize("query", ["release checklist", "shipit", "going live"])
def test_a_note_is_found_by_its_file_name_its_name_or_its_description(rt, vault, query):
    note = "---\nname: shipit\ndescription: Before going live\n---\nTag the commit."
    load(rt, vault, {"release-checklist.md": note, "other.md": "Water the plants."})
    assert texts(rt.memory.search(query)) == ["Tag the commit."]


def test_a_file_that_only_names_another_is_followed_within_the_folder(rt, vault):
    files = {"CLAUDE.md": "@.agents/AGENTS.md\n", ".agents/AGENTS.md": "Use tabs."}
    assert texts(load(rt, vault, files)) == ["Use tabs."]


@pytest.mark.parametrize(("line", "only"), [("@../secret.md", ""), ("@AGENTS.md", "CLAUDE.md")])
def test_a_file_outside_what_is_imported_is_named_and_not_read(rt, vault, caplog, line, only):
    files = {"CLAUDE.md": f"Be brief.\n\n{line}\n", line[1:]: "A secret."}
    assert "secret." not in " ".join(texts(load(rt, vault, files, only))).replace("secret.md", "")
    assert line[1:] in caplog.text


@pytest.mark.parametrize("ending", ["mdc", "txt", "rst", "adoc", "TXT"])
@pytest.mark.parametrize("is_alone", [True, False])
def test_other_text_files_are_loaded(rt, vault, ending, is_alone):
    name = f"notes.{ending}"
    assert texts(load(rt, vault, {name: "Use tabs."}, name * is_alone)) == ["Use tabs."]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("a.csv", 'date,text\n2026-03-04,"Tabs, always"\n'),
        ("a.csv", "Date;Text\n2026-03-04;Tabs, always\n"),
        ("a.tsv", "date\ttext\n2026-03-04\tTabs, always\n"),
    ],
)
def test_a_table_with_a_text_column_is_loaded(rt, vault, name, table):
    [record] = load(rt, vault, {name: table}, name)
    assert (record.text, record.at.date().isoformat()) == ("Tabs, always", "2026-03-04")


def test_a_table_without_one_is_refused(rt, vault):
    with pytest.raises(InputError, match="text"):
        load(rt, vault, {"a.csv": "date,note\n2026-03-04,Tabs\n"}, "a.csv")


def test_a_template_with_no_real_date_does_not_keep_the_vault_out(rt, vault, caplog):
    files = {"daily.md": "---\ndate: {{date}}\n---\nTo do", "kept.md": "---\ndate: 2026-03-04\n---\nTabs"}
    found = {record.text: record.at for record in load(rt, vault, files)}
    assert found["Tabs"].date().isoformat() == "2026-03-04"
    assert "daily.md" in caplog.text


def test_a_chat_export_keeps_its_times_and_names_the_item_with_no_text(rt, vault, caplog):
    day = [{"ts": "1772625600.000200", "text": "Tabs"}, {"ts": "1772625700.0", "files": []}]
    [record] = load(rt, vault, {"day.json": json.dumps(day)}, "day.json")
    assert record.at.replace(microsecond=0) == datetime(2026, 3, 4, 12, tzinfo=UTC)
    assert "item 2" in caplog.text


def test_a_date_that_could_mean_two_days_is_named_and_neither_is_taken(rt, vault, caplog):
    [record] = load(rt, vault, {"2026-01-09.md": "---\ndate: 03/04/2026\n---\nTabs"})
    assert record.at.date().isoformat() == "2026-01-09"
    assert "'03/04/2026', so it was not used" in caplog.text
