"""What a user installs: its names, its types, its import cost, and its manual."""

import dataclasses
import os
import re
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import pytest

import blackboard
from blackboard import events

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_all_is_what_is_exported():
    public = {
        n for n, value in vars(blackboard).items() if n[0] != "_" and not isinstance(value, types.ModuleType)
    }
    assert public | set(blackboard._LAZY) == set(blackboard.__all__)
    assert all(getattr(blackboard, name) for name in blackboard.__all__)


def test_defining_an_agent_imports_no_heavy_library():
    script = "import sys, examples.code_review.agent as m; m.agent.check(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split())
    assert not loaded & {
        "blackboard.models",
        "sqlalchemy",
        "alembic",
        "networkx",
        "typer",
        "rich",
        "anthropic",
        "openai",
    }


@pytest.mark.slow
def test_a_missing_extra_answers_with_its_install_command():
    script = "import sys; sys.modules['mcp'] = None; import blackboard.integrations.mcp"
    assert (
        "typed-blackboard[mcp]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


TYPED = """
from typing import assert_type
from pydantic import BaseModel
from blackboard import Agent, All, Approved, Context, Each, Injected, Promote, Reject, Runtime, Verdict

class A(BaseModel): ...
class Ok(Approved): ...
agent = Agent("a")

@agent.action(cost=2)
def make(one: Each[A], every: All[A], n: Injected[int], ctx: Context) -> A:
    assert_type((one, every, n), tuple[A, list[A], int])
    assert_type(ctx.llm.create(list[A], ["prompt"]), list[A])
    assert_type(ctx.llm.create(A | None, "prompt"), A | None)
    return assert_type(ctx.llm.create(A, "prompt"), A)

@agent.promotion
def rule(a: A) -> Verdict[Ok]:
    return Promote(Ok()) if a else Reject()

assert_type(rule(A()), Verdict[Ok])
assert_type(Runtime().run(agent, A()).get(A), A | None)
"""


@pytest.mark.slow
def test_types_survive_the_decorators(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "typed.py"], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_resolve(page, tmp_path):
    text = page.read_text()
    (tmp_path / "page.py").write_text(
        "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    )
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [
        link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()
    ] == []


@pytest.mark.slow
def test_the_manual_shows_the_graph_that_the_command_draws():
    drawn = subprocess.check_output(
        [sys.executable, "-m", "blackboard", "graph", "examples/code_review"], text=True, cwd=ROOT
    )
    assert drawn in (ROOT / "docs/code-review.md").read_text()


USERS_FILES = {
    "actions.py": "from pydantic import BaseModel\nclass Name(BaseModel):\n    text: str\nclass Greeting(Name): ...\n",
    "memory.py": "WORD = 'hello'\n",
    "agent.py": "import memory\nfrom actions import *\nfrom blackboard import Agent\nagent = Agent('a')\n"
    "@agent.goal\ndef greet(name: Name) -> Greeting:\n    return Greeting(text=f'{memory.WORD} {name.text}')\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_once_installed_it_runs_beside_a_users_own_actions_and_memory_modules(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    pip, target = [sys.executable, "-m", "pip", "-q"], tmp_path / "site"
    plain = ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *plain, "-w", tmp_path, ROOT], check=True)
    subprocess.run(
        [*pip, "install", *plain, "--target", target, next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")],
        check=True,
    )
    (folder := tmp_path / "mine").mkdir()
    for name, text in USERS_FILES.items():
        (folder / name).write_text(text)
    # -S leaves out the editable install, so only the installed copy can be found.
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", target / "bin/blackboard", "run", ".", "--set", "text=world"]
    assert "hello world" in subprocess.check_output(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, text=True
    )
    assert all(
        (target / "blackboard" / name).exists()
        for name in ("py.typed", "console/templates/style.css", "store/migrations/env.py")
    )


def test_each_event_and_each_of_its_fields_is_documented():
    rows = {
        line.split("`")[1]: line
        for line in (ROOT / "docs/events.md").read_text().splitlines()
        if line[:3] == "| `"
    }
    for name in set(events.__all__) - {"Event", "Veto"}:
        cls = getattr(events, name)
        for field in dataclasses.fields(cls)[1:]:
            assert f"`{field.name}`" in rows[name] and f"{field.name}:" in cls.__doc__
