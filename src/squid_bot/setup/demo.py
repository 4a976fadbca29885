"""Builds the sample repository and queues its issues. Nothing about their outcomes is prepared."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from string import Template

import tomlkit

from squid_bot.config.source import FILE_NAME
from squid_bot.errors import UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.forge.catalog import DEMO_FORGES as DEMO_FORGES
from squid_bot.forge.catalog import demo_server as demo_server
from squid_bot.forge.hosting import DemoServer
from squid_bot.git.checkout import Identity
from squid_bot.git.command import Git

CODEMOD = "codemod"
SAMPLE = Path(__file__).with_name("sample")  # `a__b.py.txt` becomes `a/b.py`

# The first three rewrite one line, so two of them will conflict. The last removes an import that has a side effect.
ISSUES = (
    ("Write `x not in y`, not `not x in y` (E713)", "It reads better."),
    ("Use set comprehensions (C403)", "There is no need to build a list first."),
    ("Drop list() inside sorted() (C414)", "sorted() takes any iterable."),
    ("Use f-strings (UP032)", "Replace the calls of str.format."),
    ("Use dict literals (C408)", "Replace the calls of dict()."),
    ("Remove unused imports (F401)", "ruff says that some are unused."),
)
# The sample's agent fixes the first. For the second it makes its own test pass, and nothing else.
BUGS = (
    ("Two left is running low too", "is_running_low() should warn at two."),
    ("Accept plural units", 'to_millilitres(3, "cups") raises KeyError.'),
)


def build_sample(folder: Path, agent: str, server: DemoServer | None = None) -> Repository:
    """With a server it is pushed there, and otherwise it gets the local forge."""
    if missing := [tool for tool in ("pytest", "ruff") if find_spec(tool) is None]:
        raise UsageError(f"the demo needs {' and '.join(missing)}; install squid-bot with its `demo` extra")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder; give --dir a new one")
    values = {"agent": agent, "python": sys.executable, "workers": len(ISSUES) if agent == CODEMOD else 2}
    literals = {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}
    for source in SAMPLE.glob("*.txt"):
        target = folder.joinpath(*source.stem.split("__"))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text(encoding="utf-8")).substitute(literals), encoding="utf-8")
    (folder / ".gitignore").write_text("__pycache__/\n", encoding="utf-8")
    if server:
        with (folder / FILE_NAME).open("a", encoding="utf-8") as config:
            config.write(f"\n{tomlkit.dumps({'repository': server.settings})}")
    git = Git(folder, ("-c", "commit.gpgSign=false"), env=Identity().as_environment())
    git("init", "--quiet", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--quiet", "--message", "Start the pantry")
    if server:
        server.receive(git)
    return Repository(folder)


def queue_issues(repository: Repository) -> None:
    queued = repository.config.promoter.tiers[-1]
    for title, body in ISSUES:
        repository.forge.create_issue(title, body, [queued, "chore"])
    for title, body in BUGS:
        repository.forge.create_issue(title, body, [queued, "bug"])
