import json
import os
import subprocess
import sys
import venv
from textwrap import dedent

import pytest

from squid_bot.box.slots import Pool
from squid_bot.config.supervisor import load_host_settings
from squid_bot.jobs.commands import missing_program
from squid_bot.jobs.environment import JobEnvironment
from tests.support.repository import Repository

# The two shapes that editable installs take: a path entry, and an import hook.
FINDER = """
    import importlib.util, sys
    class Finder:
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            if name in ("shop", "removed"):
                return importlib.util.spec_from_file_location(name, SOURCE + "/" + name + "/__init__.py")
    sys.meta_path.append(Finder)
"""


def environment(owner=None, pass_env=()):
    return JobEnvironment(Pool(load_host_settings(None)), owner, pass_env)


def test_tokens_never_reach_a_job_even_when_a_pattern_asks_for_them(monkeypatch):
    for name in ("GH_TOKEN", "SQUID_BOT_NTFY_TOKEN", "NPM_TOKEN", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "secret")
    passed = environment(pass_env=("*_TOKEN",)).inherited()
    assert [name for name, value in passed.items() if value == "secret"] == ["NPM_TOKEN"]


@pytest.mark.parametrize("style", ["path", "hook"])
def test_an_editable_install_imports_the_checkout_and_never_the_working_copy(tmp_path, style):
    owner, checkout = tmp_path / "owner", tmp_path / "checkout"
    for root, package in ((owner, "shop"), (owner, "removed"), (checkout, "shop")):
        (root / "src" / package).mkdir(parents=True)
        (root / "src" / package / "__init__.py").write_text(f"WHERE = {root.name!r}")
    venv.create(owner / ".venv", symlinks=True)
    site = owner / ".venv" / "lib" / f"python{sys.version_info[0]}.{sys.version_info[1]}" / "site-packages"
    (site / "dependency.py").write_text("")
    (site / "__editable___shop_finder.py").write_text(f"SOURCE = {str(owner / 'src')!r}" + dedent(FINDER))
    (site / "shop.pth").write_text(str(owner / "src") if style == "path" else "import __editable___shop_finder")

    def python(code, **variables):
        command = [owner / ".venv/bin/python", "-c", code]
        return subprocess.run(command, cwd=checkout, env={**os.environ, **variables}, capture_output=True, text=True)

    redirected = environment(owner).for_checkout(checkout)
    assert python("import shop; print(shop.WHERE)").stdout == "owner\n"
    assert python("import dependency, shop; print(shop.WHERE)", **redirected).stdout == "checkout\n"
    assert "ModuleNotFoundError" in python("import removed", **redirected).stderr


@pytest.mark.parametrize("folder", ["", "src/", "python/"])
def test_a_plain_install_of_the_working_copy_gives_way_to_the_checkout(tmp_path, folder):
    owner, checkout, files = (
        tmp_path / "my project",
        tmp_path / "checkout",
        ("shop/__init__.py", "shop/cart.py", "gone.py"),
    )
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = (tmp_path / "env" / "lib").glob("*/site-packages")
    origin, record = json.dumps({"url": owner.as_uri(), "dir_info": {}}), "".join(f"{name},,\n" for name in files)
    Repository(site).write({"shop-1.dist-info/direct_url.json": origin, "shop-1.dist-info/RECORD": record})
    for root, held in ((site, files), (owner / folder, files), (checkout / folder, files[:2])):
        Repository(root).write(dict.fromkeys(held, "print(__file__)"))
    command = [tmp_path / "env/bin/python", "-c", "import shop.cart, gone"]

    result = subprocess.run(command, env=environment(owner).for_checkout(checkout), capture_output=True, text=True)

    assert result.stdout.splitlines() == [str(checkout / folder / name) for name in files[:2]]
    assert "No module named 'gone'" in result.stderr


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("no-such-tool --fix", "no-such-tool"),
        (("no-such-tool", "x"), "no-such-tool"),
        ("DEBUG=1 no-such-tool", "no-such-tool"),
        ("cd sub && true", None),
        ("if true; then true; fi", None),
        ("./made/by/the/repository", None),
        ("$TOOL run", None),
    ],
)
def test_a_missing_program_is_named_only_where_that_is_certain(command, missing):
    assert missing_program(command, os.environ) == missing
