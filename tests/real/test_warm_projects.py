"""npm and pip, on packages that they installed in another checkout. Neither needs a registry."""

import json
import shutil
import sys
import zipfile

import pytest

from tests.jobs.trials import Trials
from tests.support.tools import put_on_path

NODE = {name: shutil.which(name) for name in ("node", "npm")}  # before a test hides the rest of PATH
WHEEL = {
    "tool.py": "import sys\ndef main(): print(open(sys.prefix + '/../src/code.txt').read().strip())\n",
    "tool-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1\n",
    "tool-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tool-1.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    "tool-1.dist-info/RECORD": "",
}


def test_pip_finds_its_work_done_and_its_scripts_run_in_the_new_place(repo, exact_times):
    (repo.path / "wheels").mkdir()
    with zipfile.ZipFile(repo.path / "wheels/tool-1-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    repo.git("add", "wheels")
    repo.git("commit", "-qm", "Add a wheel")
    setup = f"""
    '{sys.executable}' -m venv .venv
    .venv/bin/pip install --no-index --disable-pip-version-check -f wheels tool > said
    grep -q 'already satisfied' said || echo installing
    """
    trials = Trials(repo, setup)
    repo.commit_on("edit", {"src/code.txt": "changed\n"})
    seen = [trials.run(".venv/bin/tool", branch) for branch in ("main", "edit", "main")]
    assert seen == [(1, "code"), (0, "changed"), (0, "code")]


@pytest.mark.parametrize("install", ["npm install", "test -d node_modules || npm ci"])
def test_npm_installs_once_until_the_dependencies_change(repo, install, monkeypatch, tmp_path, exact_times):
    put_on_path(monkeypatch, tmp_path / "node-bin", **NODE)
    repo.commit({".npmrc": "offline=true\naudit=false\nupdate-notifier=false\nforeground-scripts=true\n"})
    about = {"name": "tool", "version": "1.0.0", "bin": "tool.js", "scripts": {"install": "echo 'install'ing"}}
    repo.write({"tool/package.json": json.dumps(about), "tool/tool.js": "#!/usr/bin/env node\nconsole.log('works')"})
    repo.write({"package.json": json.dumps({"name": "app", "dependencies": {"tool": "file:tool-1.0.0.tgz"}})})
    for arguments in (("pack", "./tool"), ("install", "--package-lock-only")):
        assert repo.run(*arguments, program="npm").returncode == 0
    repo.git("add", "--all")
    repo.git("commit", "-qm", "Depend on a tool")
    trials = Trials(repo, install)
    repo.commit_on("edit", {"src/code.txt": "changed\n"})
    repo.commit_on("without", {"package.json": '{"name": "app"}', "package-lock.json": '{"lockfileVersion": 3}'})
    assert [trials.run(), trials.run(branch="edit")] == [(1, "works"), (0, "works")]
    assert trials.run("test -e node_modules/tool || echo gone", "without") == (0, "gone")
