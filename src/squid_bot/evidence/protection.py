"""The files that the fleet runs or obeys. An edit to one needs the owner's approval."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from squid_bot.agents.catalog import agents_in
from squid_bot.agents.rules import rules_for
from squid_bot.config.protection import protected_among
from squid_bot.config.schema import Command, Config
from squid_bot.files import route
from squid_bot.git.clone import Clone
from squid_bot.jobs.commands import shell_line

_WORD = re.compile(r"(?<![$\w])[\w.+@/~-]+")
_RECIPES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_SCRIPT = re.compile(
    r"(?:^|&&|\|\||[;|\n])\s*(?:\w+=\S*\s+)*(?:(?:exec|source|\.|(?:ba|da|z)?sh)\s+(?:-\w+\s+)*)?([\w.+@/-]+)"
)


class Protection:
    def __init__(self, config: Config, clone: Clone) -> None:
        self._config = config
        self._clone = clone

    def among(self, changed: Sequence[str], main: str) -> tuple[str, ...]:
        """Those of the changed paths that are protected, given main's commit."""
        settings = self._config.promoter
        if not settings.protected_paths:
            return ()
        links = self._clone.symlinks(main)
        patterns = (*settings.protected_paths, glob.escape(os.path.normpath(settings.rules_file)))
        linked = [route(link, links) for link in protected_among(links, patterns)]
        targets = (glob.escape(place) for places in linked for place in places if place != ".")
        rules = rules_for(agents_in(self._config), settings.rules_file, self._clone, main)
        imported = [path for path in rules if path.endswith((".md", ".mdc", ".txt"))]  # and not code that they show
        obeyed = {place for path in (*self._obeyed(), *imported) for place in route(path, links)}
        by_pattern = protected_among(changed, (*patterns, *targets))
        # These may change folder first, or begin a path with a variable, so only a path's end can be compared.
        endings = tuple(f"/{os.path.normpath(word).lstrip('/')}" for word in _files_named_in(self._unconfined()))
        return tuple(path for path in changed if path in obeyed or path in by_pattern or f"/{path}".endswith(endings))

    def _unconfined(self) -> list[Command | None]:
        """The commands that run with the owner's own rights."""
        comms, programs = self._config.comms, self._clone.conventions().programs
        return [comms.hook, *comms.counters.values(), self._config.shepherd.fixer, *programs.values()]

    def _obeyed(self) -> Iterator[str]:
        """Paths within the repository. Most name no file, which does no harm."""
        config, conventions = self._config, self._clone.conventions()
        promoter, shepherd = config.promoter, config.shepherd
        agents = (agent.command or agent.program for agent in config.agents.values())
        checks = (check.run for check in config.checks.values())
        confined = (*agents, *checks, shepherd.verify, config.evidence.test, promoter.setup, promoter.teardown)
        named = [
            *filter(None, (promoter.rules_file, promoter.brief_template)),
            *_files_named_in(self._unconfined()),
            *map(str, filter(None, [conventions.pre_commit_hook])),
            *_scripts_run_by((*confined, config.pull_request.before_commit)),
        ]
        for path in (conventions.root / os.path.expanduser(name) for name in named):
            for place in (os.path.normpath(path), os.path.realpath(path)):
                if Path(place).is_relative_to(conventions.root):
                    yield str(PurePath(place).relative_to(conventions.root))


def _files_named_in(commands: Iterable[Command | None]) -> Iterator[str]:
    """Every word, and what a word stands for: a Python module, or the recipes of a tool such as make."""
    for line in (shell_line(command) for command in commands if command):
        words = [line, *_WORD.findall(line), *_quoted_words(line)]
        yield from (name for word in words for name in (word, *_RECIPES.get(word, ())))
        for module in re.findall(r"\s-m\s+([\w.]+)", line):
            stem = module.replace(".", "/")
            yield from (f"{stem}.py", f"{stem}/__init__.py", f"{stem}/__main__.py")


def _quoted_words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return []


def _scripts_run_by(commands: Iterable[Command | None]) -> Iterator[str]:
    """Only the programs. Their arguments are the project's code and tests, which agents are there to edit."""
    for command in filter(None, commands):
        yield from _SCRIPT.findall(shell_line(command))
