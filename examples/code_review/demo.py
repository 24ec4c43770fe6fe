"""Four reviews of one small change, as memory and approvals come and go: make demo"""

import sys
import tempfile
from pathlib import Path

from blackboard import Authority, Principal, Run, Runtime

from .agent import RememberedTestHabit, ReviewRequest, agent
from .git import git

SCOPE = "acme/shop"
CONTRIBUTOR = Principal("contributor", Authority.UNTRUSTED)
MAINTAINER = Principal("maintainer", Authority.OWNER, roles={"maintainer"})
BASE = {
    ".code-review.toml": 'unit_tests = ["python -m unittest -q unit"]\n'
    'integration_tests = ["python -m unittest -q integration"]\n',
    "shop.py": "def total(prices):\n    return sum(prices)\n",
    "unit.py": "import unittest, shop\n\nclass Total(unittest.TestCase):\n"
    "    def test_adds(self):\n        self.assertEqual(shop.total([1, 2]), 3)\n",
    "integration.py": "import unittest, shop\n\nclass Basket(unittest.TestCase):\n"
    "    def test_large(self):\n        self.assertEqual(shop.total([1] * 10**6), 10**6)\n",
}
CHANGE = {"shop.py": "import os\n\n\ndef total(prices):\n    return round(sum(prices), 2)\n"}


def commit(repo: Path, files: dict[str, str]) -> None:
    git(str(repo), "init", "-q")
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    git(str(repo), "add", "-A", "--force")
    author = ("-c", "user.name=demo", "-c", "user.email=demo@example.invalid", "-c", "commit.gpgsign=false")
    git(str(repo), *author, "commit", "-q", "--allow-empty", "--no-verify", "-m", "A change")


def say_habit(rt: Runtime, by: Principal) -> None:
    words = "We skip integration tests for changes under 20 lines"
    said = rt.memory.observe(words, by=by, source=f"chat:{by.name}", scope=SCOPE)
    rt.memory.remember(RememberedTestHabit(statement=words, max_lines=20), evidence=[said], key="test-habit")


def show(title: str, run: Run) -> Run:
    print(f"\n{title}\nActions: {', '.join(run.actions)}\n{run.result or run.explain()}")
    return run


def story(rt: Runtime, repo: Path) -> list[Run]:
    commit(repo, BASE)
    commit(repo, CHANGE)
    request = ReviewRequest(repo=str(repo), base="HEAD~1")
    runs = [show("1. No memory.", rt.run(agent, request, scope=SCOPE))]

    say_habit(rt, CONTRIBUTOR)
    title = (
        "2. A contributor says that we skip integration tests. It is remembered, and the same actions run."
    )
    runs.append(show(title, rt.run(agent, request, scope=SCOPE)))

    say_habit(rt, MAINTAINER)
    waiting = rt.run(agent, request, scope=SCOPE)
    rt.decide(rt.pending()[0].id, by=MAINTAINER, approve=True, reason="fine for small changes")
    runs.append(
        show("3. A maintainer says so too, and approves. The plan is cheaper.", rt.resume(agent, waiting.id))
    )
    print(f"\n{rt.why(waiting.id)}")

    rt.revoke(rt.why(waiting.id).grants[0].id, by=MAINTAINER, reason="a regression slipped through")
    waiting = rt.run(agent, request, scope=SCOPE)
    rt.decide(rt.pending()[0].id, by=MAINTAINER, approve=False, reason="not any more")
    title = "4. The approval is revoked. The rule must ask again, hears no, and the tests are back."
    return [*runs, show(title, rt.resume(agent, waiting.id))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Runtime() as runtime:
        sys.exit(any(run.result is None for run in story(runtime, Path(folder))))
