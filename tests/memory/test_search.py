"""Words in any script, the index's totals, and search by meaning."""

import logging
import random
from typing import Annotated

import pytest

from blackboard import Advice, Agent, Authority, InputError, ModelError, Principal, Runtime
from blackboard._runtime import host_of
from blackboard.memory import Retrieval, Said
from blackboard.store import copy_database, terms, totals, vectors
from tests.support import MEMBER, OWNER, STRANGER, A, Out, Tip, tell

FOUND = [
    ("Il est à l'hôpital", "hôpital"),
    ("Il est à l\u2019hôpital", "HOPITAL"),
    ("dell'ospedale", "ospedale"),
    ("Ann's laptop", "ann"),
    ("ذَهَبَ الوَلَدُ", "الولد"),
    ("كتـــاب", "كتاب"),
    ("שָׁלוֹם עוֹלָם", "שלום"),
    ("İSTANBUL", "istanbul"),
    ("Die Straße", "STRASSE"),
    ("ΟΔΟΣ", "οδός"),
    ("Ёлка", "елка"),
    ("वह किताब पढ़ता है", "किताब"),
    ("ฉันชอบกินข้าวผัด", "ข้าวผัด"),
    ("ຂ້ອຍມັກກິນເຂົ້າ", "ເຂົ້າ"),
    ("ខ្ញុំចូលចិត្តញ៉ាំបាយ", "បាយ"),
    ("数据库已经重启", "重启"),
    ("서버를 재시작했다", "서버"),
    ("ｻｰﾊﾞｰを再起動", "サーバー"),
    ("room ٤٢", "42"),
    ("co\u00adoperate", "cooperating"),
]


def test_words_are_found_in_any_script_whatever_their_case_and_optional_marks(rt):
    stored = rt.memory.observe_many(Said(text, OWNER, "notes") for text, _ in FOUND)
    for record, (_, query) in zip(stored, FOUND, strict=True):
        assert record.id in [one.id for one in rt.memory.search(query, limit=2)], query


@pytest.mark.parametrize(("text", "query"), [("काम", "कम"), ("がっこう", "かつ"), ("don't", "don")])
def test_marks_that_are_part_of_the_spelling_tell_words_apart(text, query):
    with Runtime() as rt:
        rt.memory.observe(text, by=OWNER, source="notes")
        assert rt.memory.search(query) == []


def test_the_totals_follow_confirming_and_erasing(rt):
    def counted(least):
        with host_of(rt).db.read() as tx:
            return totals.of(tx, [terms.part("default", "memories")], least)[:2]

    weak = tell(rt, Tip(statement="three short words"), by=STRANGER)
    tell(rt, Tip(statement="two words"))
    assert (counted(0), counted(Authority.OWNER)) == ((2, 5), (1, 2))
    rt.memory.confirm(weak.id, by=OWNER)
    assert counted(Authority.OWNER) == (2, 5)
    rt.erase(STRANGER.name, by=OWNER)
    assert counted(0) == counted(Authority.OWNER) == (1, 2)


class Meanings:
    """Texts mean what their last number says, and nearer numbers are nearer in meaning."""

    def __init__(self):
        self.read = []

    def __call__(self, texts):
        self.read += texts
        return [[1.0, float(text.rpartition("n")[2]) / 1000, 0.1] for text in texts]


def nearest(rt, number, **options):
    return [record.text for record in rt.memory.search(f"qn{number}", limit=2, **options)]


def test_records_are_embedded_as_they_are_written_and_a_search_embeds_only_its_query(open_rt):
    rt = open_rt(retrieval=Retrieval(embed=(embed := Meanings())))
    rt.memory.observe_many(Said(f"n{n}", OWNER, "s") for n in (100, 500, 900))
    assert len(embed.read) == 3
    assert nearest(rt, 850) == ["n900", "n500"]
    assert embed.read[3:] == ["qn850"]


def test_embed_catches_up_with_progress_and_is_done_once(open_rt):
    open_rt().memory.observe_many(Said(f"n{n}", OWNER, "s") for n in range(100))
    rt, heard = open_rt(retrieval=Retrieval(embed=Meanings())), []
    assert rt.memory.embed(progress=lambda *now: heard.append(now)) == 100
    assert (heard, rt.memory.embed()) == ([(64, 100), (100, 100)], 0)
    with pytest.raises(InputError, match="no embedder"):
        open_rt().memory.embed()


def test_scopes_filters_revocation_and_erasure_hold_for_vectors(open_rt):
    rt, other = (open_rt(retrieval=Retrieval(embed=Meanings())) for _ in range(2))
    rt.memory.observe("n500", by=OWNER, source="s", scope="elsewhere")
    near, *_ = rt.memory.observe_many(
        Said(text, by, "s")
        for text, by in (("n510", OWNER), ("n520", STRANGER), ("n600", MEMBER), ("n900", OWNER))
    )
    assert nearest(rt, 500) == ["n510", "n520"]
    assert nearest(rt, 500, min_authority=Authority.MEMBER) == ["n510", "n600"]
    assert nearest(rt, 500, speaker=OWNER.name) == ["n510", "n900"]
    other.revoke(near.id, by=OWNER, reason="wrong")
    other.erase(STRANGER.name, by=OWNER)
    other.memory.observe("n550", by=OWNER, source="s")
    assert nearest(rt, 500) == ["n550", "n600"]
    with host_of(rt).db.read() as tx:
        assert vectors.count(tx) == 5


@pytest.mark.slow
def test_a_crowd_of_weak_vectors_changes_no_order_among_strong_ones(open_rt):
    rng, known = random.Random(0), {}

    def embed(texts):
        return [known.setdefault(text, [rng.gauss(0, 1) for _ in range(24)]) for text in texts]

    rt = open_rt(retrieval=Retrieval(embed=embed))
    rt.memory.observe_many(Said(f"strong {n} word{n % 7}", OWNER, "s") for n in range(300))

    def orders():
        return [
            [one.id for one in rt.memory.search(f"word{n}", min_authority=Authority.MEMBER)] for n in range(9)
        ]

    before = orders()
    rt.memory.observe_many(Said(f"weak {n} word{n % 3}", STRANGER, "s") for n in range(2200))
    assert orders() == before
    known["query"] = known["stranger: weak 1234 word1"]
    assert rt.memory.search("query", limit=1)[0].text == "weak 1234 word1"


def test_postgresql_searches_through_pgvector(postgres):
    import psycopg

    with (
        Runtime(postgres, retrieval=Retrieval(embed=Meanings())) as rt,
        psycopg.connect(postgres) as connection,
    ):
        rt.memory.observe_many(Said(f"n{n}", by, "s") for n, by in enumerate((OWNER, STRANGER)))
        rt.erase(STRANGER.name, by=OWNER)
        [(table,)] = connection.execute(
            "SELECT tablename FROM pg_tables WHERE tablename ~ '^vectors_'"
        ).fetchall()
        assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (1,)


def test_a_copied_database_is_searched_as_the_original_was(open_rt, tmp_path):
    with Runtime(tmp_path / "source.db", retrieval=Retrieval(embed=Meanings())) as source:
        source.memory.observe_many(Said(f"text n{n}", OWNER, "s") for n in (100, 500, 900))
        rt = open_rt(retrieval=Retrieval(embed=(embed := Meanings())))
        copy_database(host_of(source).db, host_of(rt).db)
    assert (nearest(rt, 850), embed.read) == (["text n900", "text n500"], ["qn850"])
    assert len(open_rt().memory.search("text")) == 3


def test_an_embedder_that_fails_loses_no_write_and_is_named(open_rt, caplog):
    rt = open_rt(retrieval=Retrieval(name="broken", embed=lambda texts: [[float("nan")]]))
    with caplog.at_level(logging.WARNING):
        record = rt.memory.observe("n1", by=Principal("someone"), source="s")
    assert rt.memory.record(record.id).state == "live"
    assert "stored without vectors" in caplog.text
    with pytest.raises(ModelError, match="'broken' did not return"):
        rt.memory.search("n1")


def test_two_models_under_one_name_are_refused(open_rt):
    open_rt(retrieval=Retrieval(embed=Meanings())).memory.observe("n1", by=OWNER, source="s")
    with pytest.raises(InputError, match=r"Retrieval\(name=\)"):
        open_rt(retrieval=Retrieval(embed=lambda texts: [[1.0]] * len(texts))).memory.search("n1")


def test_what_is_merely_nearest_does_not_push_out_weaker_advice_that_matches(open_rt):
    rt, agent = (
        open_rt(retrieval=Retrieval(embed=lambda texts: [[1.0, len(text)] for text in texts])),
        Agent("a"),
    )

    def topic(a: A) -> str:
        return a.text

    @agent.goal
    def advise(a: A, tips: Annotated[list[Tip], Advice(about=topic, limit=2)]) -> Out:
        return Out(text=tips[0].statement)

    tell(rt, Tip(statement="Quote every identifier"), by=MEMBER)
    for n in range(5):
        tell(rt, Tip(statement=f"Room {n} closes early"))
    assert rt.run(agent, A(text="identifier")).result.text == "Quote every identifier"
