"""The support example in Chromium, against a model that is slow, fails and hangs."""

import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from blackboard import ModelError
from examples.support import app, script
from tests.support import eventually, free_port, missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path, monkeypatch):
    """While `go_on` is clear, each reply is held after its first word. `errors` are raised first."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or missing("Chromium")
    model, port = script.scripted(app.RememberedPreference), free_port()
    made = SimpleNamespace(
        go_on=threading.Event(), errors=[], shots=os.environ.get("BLACKBOARD_SCREENSHOTS", tmp_path)
    )

    def complete(prompt, timeout, on_token, whole=model.complete):
        if made.errors and prompt.purpose == "step":
            raise made.errors.pop()
        return whole(prompt, timeout, on_token and (lambda token: (on_token(token), made.go_on.wait(30))))

    model.complete = complete
    monkeypatch.setattr(app, "scripted", lambda kind: model)
    made.go_on.set()
    served = uvicorn.Server(
        uvicorn.Config(app.create_app(str(tmp_path / "a.db")), port=port, log_level="error")
    )
    (thread := threading.Thread(target=served.run)).start()
    try:
        with sync_playwright() as playwright:
            eventually(lambda: served.started)
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

            def tab(context=None):
                page = (context or browser.new_context(viewport={"width": 390, "height": 640})).new_page()
                page.goto(f"http://127.0.0.1:{port}/")
                expect(page.get_by_text("a script plays the model")).to_be_visible()
                return page

            made.tab = tab
            yield made
    finally:
        made.go_on.set()
        served.should_exit = True
        thread.join()


def say(page, text, answer=None):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")
    if answer:
        expect(page.locator(".assistant").last).to_contain_text(answer)


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_customer_closes_the_tab_on_a_slow_reply_and_is_refunded(site, tmp_path):
    page = site.tab()
    page.screenshot(path=tmp_path / "photo.png", clip={"x": 0, "y": 10, "width": 160, "height": 60})
    page.get_by_label("Photo").set_input_files(tmp_path / "photo.png")
    site.go_on.clear()
    say(page, "Order 1002 <b>broke</b>", "Thanks")
    page.close()
    site.go_on.set()
    page, fetched = site.tab(page.context), []
    page.on(
        "requestfinished",
        lambda request: fetched.append(request.sizes()["responseBodySize"] * ("photos" in request.url)),
    )
    expect(page.locator(".assistant")).to_contain_text("Shall I refund it?")
    expect(page.locator(".user")).to_have_text("Order 1002 <b>broke</b>")
    expect(page.get_by_alt_text("Your photo")).to_be_visible()
    say(page, "yes please")
    expect(page.get_by_text("Your refund of $480.00 for order 1002 is waiting")).to_be_in_viewport()
    page.screenshot(path=Path(site.shots, "support.png"))
    billing = site.tab()
    billing.get_by_label("Signed in as").select_option("billing")
    billing.reload()
    expect(billing.get_by_label("Signed in as")).to_have_value("billing")
    expect(billing.locator(".user")).to_have_count(0)
    press(billing, "Approve")
    expect(page.locator(".assistant").last).to_have_text("Refunded $480.00.")
    assert sum(size > 0 for size in fetched) <= 1


def test_a_customer_stops_a_reply_that_hangs_and_tries_a_failed_one_again(site, caplog):
    page = site.tab()
    site.go_on.clear()
    say(page, "Hello", "I")
    page.keyboard.type("typing on")
    press(page, "Stop")
    expect(page.locator(".assistant")).to_contain_text("cut off")
    expect(page.get_by_label("Message")).to_have_value("typing on")
    site.go_on.set()
    site.errors.append(ModelError("the model is down"))
    say(page, "Order 1001 broke")
    expect(page.get_by_text("we could not answer")).to_be_visible()
    page.reload()
    assert "the model is down" in caplog.text
    press(page, "Try again")
    expect(page.locator(".assistant").last).to_contain_text("Shall I refund it?")
    expect(page.locator(".user")).to_have_count(2)


def test_a_customer_withdraws_a_refund_and_finds_an_earlier_conversation_at_its_end(site):
    page = site.tab()
    for n in range(4):
        say(page, f"Hello {n}")
        expect(page.get_by_text("I am a script")).to_have_count(n + 1)
    say(page, "Order 1002 broke", "Shall I")
    say(page, "yes")
    press(page, "Withdraw")
    expect(page.get_by_text("That was stopped")).to_be_visible()
    press(page, "New conversation")
    expect(page.locator(".user")).to_have_count(0)
    page.get_by_label("Conversations").select_option(label="Hello 0")
    page.reload()
    expect(page.locator(".user").last).to_be_in_viewport()
    expect(page.locator(".user").first).not_to_be_in_viewport()


def test_a_customer_sees_what_is_remembered_takes_it_back_and_deletes_it(site):
    page = site.tab()
    say(page, "Call me Captain", "Noted")
    expect(page.get_by_text("Remembered: Call them Captain")).to_be_in_viewport()
    press(page, "Undo")
    expect(page.get_by_text("about you (0)")).to_be_visible()
    say(page, "Please call me Doctor")
    page.get_by_text("about you (1)").click()
    page.screenshot(path=Path(site.shots, "memory.png"))
    press(page, "Forget")
    expect(page.locator(".user").last).to_have_text("Please [forgotten]")
