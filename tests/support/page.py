"""The real `squid-bot web`, and a real browser on it."""

import re
from contextlib import contextmanager
from typing import NamedTuple

import httpx

from tests.support.several import running
from tests.support.tools import tool
from tests.support.waiting import DEADLINE_SECONDS, eventually

SIZES = {"desk": {"width": 1280, "height": 860}, "phone": {"width": 390, "height": 844}}


class Served(NamedTuple):
    url: str
    token: str

    @classmethod
    def named_in(cls, output):
        return cls(*re.search(r"(http://\S+)/#token=(\S+)", output.partition("\n")[0]).groups())

    @property
    def port(self):
        return httpx.URL(self.url).port

    def address(self, path="/"):
        return f"{self.url}{path}#token={self.token}"

    def client(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=DEADLINE_SECONDS, trust_env=False)


@contextmanager
def served(repo, *arguments):
    with running(repo, *(arguments or ("web", "--port", "0"))) as output:
        eventually(lambda: "\n" in output())
        assert "#token=" in output(), output()
        yield Served.named_in(output())


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    # It can resolve no name, so nothing that it does of its own accord leaves the box.
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("browser/chromium"), args=flags)
        try:
            yield browser
        finally:
            browser.close()


def new_tab(browser, size="desk", **options):
    """In a profile of its own. Its `errors` has all that went wrong in its console."""
    context = browser.new_context(viewport=SIZES[size], has_touch=size == "phone", is_mobile=size == "phone", **options)
    context.set_default_timeout(DEADLINE_SECONDS * 1000)
    tab = context.new_page()
    tab.errors = []
    tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    return tab


def flaws_of(tab):
    """What axe-core finds in either theme, and anything that makes the page scroll sideways."""
    if not tab.evaluate("'axe' in window"):
        tab.evaluate(tool("browser/node_modules/axe-core/axe.min.js").read_text())
    flaws = []
    for theme in ("dark", "light"):
        tab.emulate_media(color_scheme=theme)
        found = tab.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
        flaws += [f"{theme}: {it['id']} ({it['impact']}): {node['html'][:200]}" for it in found for node in it["nodes"]]
    is_too_wide = tab.evaluate("document.documentElement.scrollWidth") > tab.viewport_size["width"]
    return flaws + ["the page scrolls sideways"] * is_too_wide
