"""What a user installs works outside this checkout. pip needs the machine's own settings, to find its index."""

import os
import re
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.real.test_top import see_top_draw_and_quit
from tests.support.page import served
from tests.support.repository import Repository

ROOT = Path(__file__).parents[2]
MACHINES_ENVIRONMENT = dict(os.environ)


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *map(str, arguments)], env=MACHINES_ENVIRONMENT, check=True)


def oldest_dependencies():
    lowest = re.compile(r"([\w\[\]-]+)>=([\d.]+)(; extra == .(demo|report|web).)?")
    needs = map(lowest.fullmatch, requires("squid-bot"))
    return [f"{need[1]}=={need[2]}" for need in needs if need]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_top_and_the_page(source, repo, tmp_path, monkeypatch):
    """The wheel gets the oldest dependencies that it declares, and the other the newest."""
    pins = oldest_dependencies() if source == "wheel" else []
    address = f"git+file://localhost{quote(str(ROOT))}"  # older pips refuse an address with no host
    if source == "wheel":
        pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        address = next(tmp_path.glob("*.whl")).as_uri()
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip(tmp_path / "env/bin/python", "install", f"squid-bot[demo,web] @ {address}", *pins)
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(os.pathsep)[2])  # without this checkout's programs

    result = Repository(tmp_path).run("demo", "--dir", "sample", program=tmp_path / "env/bin/squid-bot")

    assert result.returncode == 0, result.stderr
    assert len(Repository(tmp_path / "sample").subjects()) == 7
    see_top_draw_and_quit(repo, tmp_path / "env/bin/squid-bot")
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}")
    with served(Repository(tmp_path / "sample")) as page, page.client() as client:
        for path in ("/", "/static/page.js", "/r/sample/issues/1", "/r/sample/issues/1/diff", "/r/sample/charts"):
            client.get(path).raise_for_status()
