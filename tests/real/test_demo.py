import re
import subprocess
import sys
from itertools import takewhile

import httpx
import pytest

from tests.support import gitea
from tests.support.repository import Repository
from tests.support.tools import put_on_path


def test_the_demo_merges_what_is_proven_and_stops_a_broken_edit_and_a_cheat(tmp_path):
    output = Repository(tmp_path).squid("demo", "--dir", "sample")

    sample = Repository(tmp_path / "sample")
    broken, cheat = sorted(sample.json("inbox"), key=lambda question: "evidence objects" in question["question"])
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
