import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from sqlalchemy import create_engine, inspect

from blackboard import BlackboardError, InputError, Runtime, Status, StoreError
from blackboard.memory import Said
from blackboard.store import copy_database
from blackboard.store._schema import REVISIONS, VERSION, migrate
from blackboard.store._urls import url_of
from tests.support import OWNER, A, B, Tip, answer, at_once, free_port, gated, step, tell


def shape(url):
    engine = create_engine(url)
    with engine.connect() as connection:
        found = inspect(connection)
        columns = {
            t: [(c["name"], str(c["type"]), c["nullable"]) for c in found.get_columns(t)]
            for t in found.get_table_names()
        }
        indexes = {t: sorted(index["name"] for index in found.get_indexes(t)) for t in columns}
        version = connection.scalar(VERSION.select())
    engine.dispose()
    return columns, indexes, version


def test_the_migrations_build_the_schema_that_a_new_database_gets(database):
    Runtime(database).close()
    direct, engine = shape(url_of(database)), create_engine(url_of(database))
    with engine.begin() as connection:
        for table in ["term_occurrences", "record_terms", *direct[0]]:
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
        migrate(connection)
    engine.dispose()
    assert shape(url_of(database)) == direct
    assert direct[2] == REVISIONS[-1]


def test_a_newer_format_is_refused(rt, database):
    with rt._db.write(None) as tx:
        tx.run(VERSION.update().values(version_num="9999"))
    with pytest.raises(StoreError, match=r"newer release.*Upgrade"):
        Runtime(database)


def test_a_corrupt_foreign_or_misplaced_file_gets_a_remedy_and_is_left_alone(tmp_path):
    (tmp_path / "junk.db").write_bytes(junk := b"not a database" * 99)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE customers (mine)")
    theirs = (tmp_path / "other.db").read_bytes()
    for name, remedy in (
        ("junk.db", "backup"),
        ("other.db", "another program's"),
        ("no/such.db", "folder exists"),
    ):
        with pytest.raises(StoreError, match=remedy):
            Runtime(tmp_path / name)
    assert (tmp_path / "junk.db").read_bytes() == junk and (tmp_path / "other.db").read_bytes() == theirs


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app@127.0.0.1:PORT/db?password=hunter2",
        "postgresql://app:hunter2@127.0.0.1:PORT/db?sslpassword=hunter2",
        "postgresql://app:p@hunter2@127.0.0.1:PORT/db",
        "postgresql://app:hunter2/db",
        "host=127.0.0.1 port=PORT password=hunter2",
    ],
)
def test_no_error_gives_away_a_password(url):
    with pytest.raises(BlackboardError) as caught:
        Runtime(url.replace("PORT", str(free_port())))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_an_erasure_that_runs_out_of_disk_says_to_erase_again(tmp_path):
    resource = pytest.importorskip("resource")
    rt = Runtime(tmp_path / "a.db")
    rt.memory.observe_many(Said(f"xyzzy {n}", OWNER, "chat") for n in range(300))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "a.db-wal").stat().st_size, limits[1]))
    try:
        with pytest.raises(StoreError, match=r"full.*erase again") as caught:
            rt.erase("owner", by=OWNER)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "resume" not in str(caught.value)
    rt.erase("owner", by=OWNER)
    assert b"xyzzy" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def allow_pages(rt, pages):
    with rt._db.read() as tx:
        tx.connection.exec_driver_sql(f"PRAGMA max_page_count={pages}").all()


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(tmp_path):
    rt, agent = Runtime(tmp_path / "a.db"), gated()
    run_id = rt.start(agent, A())
    agent.action(step("big", B, lambda a: B(text="x" * 500_000), a=A), cost=0)

    allow_pages(rt, 1)
    with pytest.raises(StoreError, match=r"full.*Free some space"):
        rt.resume(agent, run_id)
    allow_pages(rt, 10**6)
    assert rt.resume(agent, run_id).status is Status.DONE


@pytest.mark.slow
def test_eight_processes_share_one_new_database(database):
    script = (
        "import sys; from blackboard import Runtime; from tests.support import *\n"
        "rt = Runtime(sys.argv[1]); tell(rt)\n"
        "assert all(rt.run(gated(effect=True), A()).status == 'done' for _ in range(10))"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, database]) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    with Runtime(database) as rt:
        assert len(rt.runs()) == 80 and len(rt.memory.browse(type="Habit")) == 1 and rt.verify()


def test_one_tenants_audit_lock_does_not_hold_up_another(postgres):
    with Runtime(postgres) as rt, rt._db.write("acme"):
        tell(rt, scope="globex")
        assert rt.run(gated(), A(), scope="globex").actions == ["shortcut", "finish"]


def test_a_copy_to_postgres_keeps_the_chain_memory_and_waiting_runs(tmp_path, postgres):
    with Runtime(tmp_path / "a.db") as source, Runtime(postgres) as target:
        tell(source)
        run = source.run(agent := gated(confirm="lead"), A())
        assert copy_database(source._db, target._db) == source.verify()
        assert answer(target, agent, run).actions == ["shortcut", "finish"]
        target.memory.observe("another shortcut", by=OWNER, source="s")
        assert len(target.memory.search("shortcut")) == 3 and target.verify(source.verify())
        with pytest.raises(InputError, match="empty one"):
            copy_database(source._db, target._db)


def test_superseding_across_a_fork_waits_for_the_other_tenants_lock(postgres):
    with Runtime(postgres) as rt, ThreadPoolExecutor(1) as pool:
        said = rt.memory.observe("x", by=OWNER, source="s", scope="acme")
        rt.memory.remember(Tip(statement="old"), evidence=[said], key="k")
        rt.memory.fork("acme", "globex", by=OWNER)
        with rt._db.write("globex"):
            superseding = pool.submit(rt.memory.remember, Tip(statement="new"), evidence=[said], key="k")
            assert not wait([superseding], timeout=0.5).done
        assert superseding.result().state == "live"


def test_closing_waits_for_a_connection_that_another_thread_is_using_and_leaves_none_open(rt):
    inside, drivers = threading.Event(), []

    def use():
        with rt._db.read() as tx:
            drivers.append(tx.connection.connection.driver_connection)
            inside.set()
            time.sleep(0.2)
            return tx.connection.exec_driver_sql("SELECT 1").scalar()

    assert at_once(use, lambda: inside.wait() and rt.close()) == [1, None]
    with pytest.raises(Exception, match="closed"):
        drivers[0].execute("SELECT 1")
