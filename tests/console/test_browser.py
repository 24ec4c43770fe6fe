"""The console in Chromium, served by the command itself."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from blackboard import Message, Runtime
from blackboard.hosting._config import hash_token
from blackboard.testing import ScriptedModel
from examples.code_review.console import prepare
from tests.console import desk_agents, shop
from tests.support import OWNER, answer, eventually, free_port, missing, server

pytestmark = pytest.mark.slow
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def browsing(folder, agent, width, workers=0):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or missing("Chromium")
    port, fetched = free_port(), []
    with ExitStack() as stack:
        for command in [["serve", agent, "--port", str(port)], *[["worker", agent]] * workers]:
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "blackboard", *command], cwd=folder)
            )
            stack.callback(process.terminate)
        eventually(lambda: listening(port))
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 640}, base_url=f"http://127.0.0.1:{port}")
        page.on("request", lambda request: fetched.append(request.url))
        yield page
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in fetched)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def look(page, name):
    """Nothing may be wider than the window."""
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth"), name
    if folder := os.environ.get("BLACKBOARD_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def press(page, name):
    """Reach a button or a link with the Tab key alone."""
    for _ in range(80):
        page.keyboard.press("Tab")
        if (
            page.evaluate(
                "document.activeElement.matches('a, button') && document.activeElement.innerText.trim()"
            )
            == name
        ):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"the keyboard does not reach {name}")


def reloaded_until(page, text):
    eventually(lambda: page.get_by_text(text).first.is_visible() or (page.reload() and False))


def test_a_maintainer_approves_reads_why_and_revokes(tmp_path):
    token = prepare(tmp_path)
    assert prepare(tmp_path) == token
    with browsing(tmp_path, Path("examples/code_review").resolve(), 1040) as page:
        page.goto("/")
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Skips run_all_tests")).to_be_visible()
        look(page, "console")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("DONE", exact=True)).to_be_visible(timeout=60_000)
        expect(page.locator("svg .ran", has_text="run_unit_tests")).to_be_visible()
        look(page, "run")
        page.get_by_role("link", name="Memory", exact=True).click()
        look(page, "memory")
        page.locator("tr", has_text="RememberedTestHabit").filter(has_text="OWNER").get_by_role(
            "link"
        ).click()
        look(page, "record")
        page.get_by_role("link", name="Revoke…").click()
        expect(page.locator("tr", has_text="relied on it").get_by_role("link")).to_have_count(2)
        look(page, "revoke")
        page.get_by_label("Reason").fill("policy changed")
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Revoked")


def test_a_purchase_goes_from_start_to_failure_and_rerun_on_a_phone_by_keyboard(tmp_path, database):
    """On PostgreSQL, two Temporal workers drive the runs."""
    temporal = f'temporal = "{server("TEMPORAL")}"\n' if "://" in database else ""
    (tmp_path / "blackboard.toml").write_text(
        f'database = {json.dumps(database)}\n{temporal}[principals.lead]\ntoken_sha256 = "{hash_token("lead")}"\n'
        'scopes.acme = { authority = "owner", roles = ["lead"] }\n'
    )
    Runtime(database).close()
    with browsing(tmp_path, shutil.copy(shop.__file__, tmp_path), 390, workers=2 * bool(temporal)) as page:
        page.goto("/add?kind=RememberedBudget")
        page.get_by_label("Token").fill("lead")
        press(page, "Sign in")
        page.get_by_label("Statement").fill("We may spend a little on the office")
        look(page, "phone-add")
        press(page, "Add")
        look(page, "phone-record")
        press(page, "Runs")
        press(page, "purchases")
        page.get_by_label("item").fill("nothing")
        press(page, "Start")
        press(page, "Inbox")
        reloaded_until(page, "May we spend this?")
        page.get_by_text("Correct the value").click()
        page.get_by_label("euros").fill("lots")
        press(page, "Approve")
        expect(page.get_by_label("euros")).to_be_focused()
        look(page, "phone-error")
        page.get_by_label("euros").fill("7")
        press(page, "Approve")
        for question, field in (("Where to?", "street"), ("Anything else?", "text")):
            page.goto("/")
            reloaded_until(page, question)
            page.get_by_label(field, exact=True).fill("1 High Street")
            look(page, f"phone-{field}")
            press(page, "Send")
        reloaded_until(page, "buy failed:")
        expect(page.locator("svg .failed")).to_contain_text("buy")
        look(page, "phone-run")
        press(page, "Rerun")
        reloaded_until(page, "It waits for an answer")
        press(page, "Runs")
        look(page, "phone-runs")
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize("width", [1040, 390])
def test_an_approver_reads_an_edit_a_repeat_and_a_weak_source_and_answers_a_large_value(tmp_path, width):
    (tmp_path / "blackboard.toml").write_text(
        f'[principals.lead]\ntoken_sha256 = "{hash_token("lead")}"\n'
        'scopes.acme = { authority = "owner", roles = ["lead"] }\n'
    )
    call, code = ScriptedModel.call, "def total(items):\n    return sum(item.price for item in items)\n"
    refund = call("refund", order="A-7", cents=12_900)
    scripts = [
        [refund, "Done."],
        [refund],
        [call("edit", path="cart.py", old=code, new=code.replace("price", "price * item.count"))],
        [call("fetch", url="https://acme.test/pay"), call("pay", account="EVIL9")],
        [
            call("ship", count=2),
            call("ship", count=20),
            call("write_file", path="a.txt", content="語" * 32_500),
        ],
    ]
    model = ScriptedModel(*(reply for script in scripts for reply in script))
    with Runtime(tmp_path / "blackboard.db", llm=model) as rt:
        for n in range(len(scripts)):
            run = rt.run(
                desk_agents.agent, Message.user("Please sort it out"), by=OWNER, scope="acme", thread=f"t{n}"
            )
            if n == 0:
                answer(rt, desk_agents.agent, run)
    with browsing(tmp_path, shutil.copy(desk_agents.__file__, tmp_path), width) as page:
        page.goto("/sign-in")
        page.get_by_label("Token").fill("lead")
        press(page, "Sign in")
        expect(page.get_by_text("This may be a repeat")).to_be_visible()
        expect(page.locator(".diff ins")).to_contain_text("item.count")
        page.get_by_text("Correct the arguments").first.click()
        page.get_by_label("order").press("Enter")
        expect(page.get_by_label("order")).to_have_value("A-7")
        page.locator("article").last.get_by_role("button", name="Deny").click()
        expect(page.get_by_text("Your answer was recorded")).to_be_visible()
        expect(page.get_by_text("by the guard few_boxes").first).to_be_visible()
        look(page, f"refusals-{width}")
        page.goto("/")
        look(page, f"cards-{width}")
