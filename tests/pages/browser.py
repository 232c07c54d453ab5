"""The Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import need

expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    need(path or "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must not outlive its module."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A script's error, a breach of the content security policy or a server's fault fails the test."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on("response", lambda response: response.status >= 500 and errors.append(response.url))
        yield page
    assert not errors
