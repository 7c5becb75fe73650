"""Reports in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails on any console error, dialog or request."""
    pages, troubles = [], []

    def open_report(folder, state="", *, phone=False):
        pages.append(
            page := browser.new_page(**PHONE if phone else {"viewport": {"width": 1280, "height": 900}})
        )
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on(
            "request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or troubles.append(sent)
        )
        for event in "pageerror", "dialog":
            page.on(event, lambda trouble: troubles.append(trouble))
        page.goto(f"{(folder / 'report.html').as_uri()}#{state}")
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert troubles == []
