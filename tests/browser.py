"""Open a page that demur wrote in a real Chromium, offline."""

import shutil
from contextlib import contextmanager

import pytest

QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
    --disable-sync"""


@contextmanager
def opened(path, width=1200, scheme="light"):
    """Playwright's page. On the way out: nothing else was requested, no error was logged and no dialog opened."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme, offline=True)
        trouble = []
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        yield page
        assert trouble == []


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
