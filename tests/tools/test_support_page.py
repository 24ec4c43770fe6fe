import os
import shutil
import threading
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from examples.support import app, script
from examples.support.shop import Shop
from tests.support import eventually, free_port, missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.mark.slow
def test_in_a_browser_a_customer_chats_closes_the_tab_and_is_refunded(tmp_path, monkeypatch):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or missing("Chromium")
    model, go_on, shop, port = script.scripted(), threading.Event(), Shop(), free_port()

    def complete(prompt, timeout, on_token, whole=model.complete):
        """Holds each reply after its first word."""
        return whole(prompt, timeout, on_token and (lambda token: (on_token(token), go_on.wait(30))))

    model.complete = complete
    monkeypatch.setattr(app, "scripted", lambda: model)
    served = uvicorn.Server(
        uvicorn.Config(app.create_app(str(tmp_path / "a.db"), shop=shop), port=port, log_level="error")
    )
    (thread := threading.Thread(target=served.run)).start()

    def tab():
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/")
        return page

    def say(text):
        page.get_by_label("Message").fill(text)
        page.get_by_role("button", name="Send").click()

    try:
        with sync_playwright() as playwright:
            eventually(lambda: served.started)
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_context()
            page = tab()
            expect(page.get_by_text("a script plays the model")).to_be_visible()
            page.screenshot(path=tmp_path / "photo.png", clip={"x": 280, "y": 10, "width": 160, "height": 60})
            page.get_by_label("Photo").set_input_files(tmp_path / "photo.png")
            say("Order 1002 <b>broke</b>")
            expect(page.locator(".assistant")).to_have_text("Thanks")
            page.close()
            go_on.set()
            page = tab()
            expect(page.locator(".assistant")).to_contain_text("Shall I refund it?")
            expect(page.locator(".user")).to_have_text("Order 1002 <b>broke</b>")
            expect(page.get_by_alt_text("Your photo")).to_be_visible()
            say("yes please")
            expect(page.get_by_text("waits for a person's approval")).to_be_visible()
            assert not shop.refunds
            billing = tab()
            billing.get_by_label("Signed in as").select_option("billing")
            billing.get_by_role("button", name="Approve").click()
            expect(page.locator(".assistant").last).to_have_text("Refunded $480.00.")
            page.screenshot(path=Path(os.environ.get("BLACKBOARD_SCREENSHOTS", tmp_path), "support.png"))
            assert list(shop.refunds.values()) == [("1002", 48000)]
    finally:
        go_on.set()
        served.should_exit = True
        thread.join()
