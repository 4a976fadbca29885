"""The outside programs that `make test-real` installs."""

import os
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"


def tool(pattern):
    found = sorted(TOOLS.glob(pattern))
    assert found, f"{pattern} is not in {TOOLS}; `make test-real` installs it"
    return found[0]


def put_on_path(monkeypatch, folder, **programs):
    folder.mkdir(exist_ok=True)
    for name, program in programs.items():
        (folder / name.replace("_", "-")).symlink_to(program)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
