"""Remakes the picture of the web page, by running the demo: `.venv/bin/python -m docs.images.web`."""

import os
import sysconfig
import tempfile
from pathlib import Path

from tests.support.page import Served, chromium, new_tab
from tests.support.repository import Repository
from tests.support.several import running
from tests.support.waiting import eventually


def main():
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        programs = f"{sysconfig.get_path('scripts')}:{os.defpath}"
        os.environ.update(HOME=scratch, SQUID_BOT_HOME=f"{scratch}/state", PATH=programs)
        with running(Repository(scratch), "demo", "--web", "--dir", "pantry") as output:
            eventually(lambda: "The page stays up" in output())
            tab = new_tab(browser)
            tab.goto(Served.named_in(output()).address())
            broken = tab.locator(".question", has_text="F401")  # one question is enough for a picture
            broken.get_by_role("button", name="Drop").click()
            tab.get_by_role("dialog").get_by_role("button", name="Drop").click()
            tab.get_by_role("heading", name="Dropped").wait_for()
            tab.reload()
            tab.get_by_role("heading", name="1 question needs you").wait_for()
            board = tab.locator("#work").bounding_box()
            clip = {"x": 0, "y": 0, "width": tab.viewport_size["width"] - 15, "height": board["y"] + 330}
            tab.screenshot(path=Path(__file__).with_name("web.png"), full_page=True, clip=clip)


if __name__ == "__main__":
    main()
