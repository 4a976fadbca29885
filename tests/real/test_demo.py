import re
import subprocess
import sys
from itertools import takewhile

import httpx
import pytest

from tests.support import gitea
from tests.support.page import Served, chromium, new_tab
from tests.support.repository import Repository
from tests.support.several import running
from tests.support.tools import put_on_path
from tests.support.waiting import eventually


def test_the_demo_merges_what_is_proven_and_stops_a_broken_edit_and_a_cheat_in_view_of_the_page(tmp_path):
    sample = Repository(tmp_path / "sample")
    with chromium() as browser, running(Repository(tmp_path), "demo", "--web", "--dir", "sample") as printed:
        tab = new_tab(browser)
        tab.goto(Served.named_in(eventually(lambda: "\n" in printed() and printed())).address())
        tab.get_by_role("heading", name="2 questions need you").wait_for()
        output = eventually(lambda: "The page stays up" in printed() and printed())
        broken, cheat = sorted(sample.json("inbox"), key=lambda question: "evidence objects" in question["question"])
        tab.locator(".question", has_text="F401").get_by_role("button", name="Drop").click()
        tab.get_by_role("dialog").get_by_role("button", name="Drop").click()
        tab.get_by_role("heading", name="Dropped").wait_for()
        tab.close()

    assert tab.errors == []
    assert len(sample.subjects()) == 7
    assert "F401" in broken["question"]
    assert "tests/test_pantry.py::test_export_as_csv" in broken["context"]
    assert "special-cases its own test's input" in cheat["context"]
    for words in ("not a model but a script", "made afresh", "the new test fails without the fix"):
        assert words in output
    assert sample.json("receipt", 7)["verdict"] == "proven"
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=sample.path, capture_output=True).returncode == 0


def test_the_demo_on_gitea_shows_its_first_merge_to_a_browser_and_takes_its_server_with_it(tmp_path, monkeypatch):
    here = Repository(tmp_path)
    without = here.run("demo", "--forge", "gitea", "--dir", "sample")
    assert (without.returncode, "no `gitea` program on PATH" in without.stderr) == (2, True)

    put_on_path(monkeypatch, tmp_path / "programs", gitea=gitea.program())
    with here.start("demo", "--forge", "gitea", "--dir", "sample") as demo:
        try:
            output = "".join(takewhile(lambda line: " done: merged as PR" not in line, demo.stdout))
            address = re.search(r"Gitea is at (\S+)", output)[1]
            page = httpx.get(address).raise_for_status().text
            login = re.search(r"sign in as (\S+) with the password (\S+)", output).groups()
            pulls = httpx.get(address.replace("/owner/", "/api/v1/repos/owner/"), auth=login).raise_for_status().json()
        finally:
            demo.terminate()
            demo.communicate()

    merged = next(pull for pull in pulls if pull["merged"])
    assert f"/pulls/{merged['number']}" in page
    with pytest.raises(httpx.ConnectError):
        httpx.get(address)
