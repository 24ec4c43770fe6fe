import gc
import os
import secrets
import shutil
from collections import Counter
from contextlib import contextmanager
from inspect import signature

import pytest
from hypothesis import HealthCheck, settings

from blackboard import Runtime
from blackboard.store import _sqlite
from blackboard.testing import FakeClock
from tests.support import server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
for variable in [
    name
    for name in os.environ
    if name.startswith(("ANTHROPIC_", "OPENAI_", "BLACKBOARD_DB", "BLACKBOARD_CONFIG"))
]:
    del os.environ[variable]


WITH_POSTGRES = bool(os.environ.get("BLACKBOARD_TEST_POSTGRES") or os.environ.get("CI"))
# Each full collection would walk every module that the tests import, which takes a second.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """As PostgreSQL's server is set up for tests. A process that a test starts still waits."""
    configure = _sqlite.configure

    def without_syncing(driver):
        configure(driver)
        driver.execute("PRAGMA synchronous=OFF")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_sqlite, "configure", without_syncing)
        yield


@contextmanager
def new_database(template="template1"):
    admin, name = server("POSTGRES"), f"test_{secrets.token_hex(6)}"
    import psycopg

    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    yield f"{admin.rpartition('/')[0]}/{name}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres():
    """The URL of a new, empty database."""
    with new_database() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_template():
    """To copy the tables takes a third as long as to create them."""
    with new_database() as url:
        Runtime(url).close()
        yield url.rpartition("/")[2]


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "test.db"
    Runtime(path).close()
    return path


@pytest.fixture(params=["sqlite", "postgres"] if WITH_POSTGRES else ["sqlite"])
def database(request, tmp_path):
    """Every test that takes this, or `rt`, is part of the contract that both stores pass."""
    # The others may need a database with no tables.
    only_uses_a_runtime = (
        "database" not in signature(request.function).parameters and request.path.parent.name != "release"
    )
    if request.param == "sqlite":
        if only_uses_a_runtime:
            shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path)
        yield str(tmp_path / "test.db")
    elif only_uses_a_runtime:
        with new_database(request.getfixturevalue("postgres_template")) as url:
            yield url
    else:
        yield request.getfixturevalue("postgres")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def open_rt(database, clock):
    """Opens the database as another process would."""
    opened = []

    def open_runtime(**options):
        opened.append(Runtime(database, clock=clock, **options))
        return opened[-1]

    yield open_runtime
    for runtime in opened:
        runtime.close()


@pytest.fixture
def rt(open_rt):
    return open_rt()


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, tests in sorted(reasons.items()):
        terminalreporter.write_line(f"{reason}: {tests} tests")
    if not WITH_POSTGRES:
        terminalreporter.write_line(
            "The tests for both stores ran on SQLite alone: set BLACKBOARD_TEST_POSTGRES"
        )
