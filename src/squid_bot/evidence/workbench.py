"""Lays a tree out in a scratch checkout, runs the test command on it, and remembers the trial by that tree."""

import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from squid_bot import __version__
from squid_bot.evidence.commands import spelled_out, without_linters
from squid_bot.evidence.containment import can_contain, contained
from squid_bot.evidence.edit import Edit, Version
from squid_bot.evidence.marks import HITS, Mark
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.written_tests import ANY_NAME, read_tests
from squid_bot.evidence.reports import Outcome, Reports, read_reports
from squid_bot.evidence.trees import Tree, base_of, head_of
from squid_bot.files import remove_tree
from squid_bot.git.objects import SYMLINK
from squid_bot.programs import TooSlow, run_program
from squid_bot.text import decoded, one_line

PROBES = Path(__file__).with_name("probes")
THE_COMMAND = "the test command"  # the one test of a runner that gives no report
MUTANT = "mutant"  # the occasion of a trial that is contained
_SHIMMED = ("python", "python3", "pytest", "go", "cargo")
Selection = Mapping[str, Sequence[str] | None]  # by file: the names of its tests, or None for all of them


class Recipe(Struct, frozen=True):
    """How tests are run."""

    command: str
    seconds: float
    junit: str | None = None
    context: str = ""  # stands for all else that a result depends on: the base's tree, `setup`, the environment


class Trial(Struct, frozen=True):
    tests: dict[str, Outcome]
    messages: dict[str, str] = field(default_factory=dict)
    languages: frozenset[str] = frozenset()
    exit_code: int | None = 0  # None if it ran out of time
    ended_early: bool = False
    seconds: float = 0
    hits: frozenset[int] = frozenset()  # the marks that ran
    last_words: str = ""

    def having(self, *outcomes: Outcome) -> list[str]:
        return [test for test, outcome in self.tests.items() if outcome in outcomes]

    @property
    def has_a_report(self) -> bool:
        return THE_COMMAND not in self.tests

    @property
    def is_green(self) -> bool:
        return self.exit_code == 0 and not self.ended_early and not self.having("failed", "unloadable", "unrun")


class _Request(NamedTuple):
    """All about a trial but its tree."""

    only: Selection | None
    marks: Sequence[Mark]
    list_the_rest: bool
    seconds: float
    is_contained: bool


class Workbench:
    """`root` holds the edit's head, ready for its tests to run. Each trial leaves it so."""

    def __init__(self, root: Path, edit: Edit, recipe: Recipe, env: Mapping[str, str], cache: Path) -> None:
        self._root = root.resolve()
        self._edit = edit
        self._recipe = recipe
        self._env = env
        self._cache = cache
        self._as_found = head_of(edit)
        self._javascript_files: set[str] = set()  # those that have been seen to hold tests
        self.worth_keeping: dict[str, Trial] = {}
        self.seconds = 0.0  # of all its trials, as if none had been remembered

    def run(
        self,
        tree: Tree,
        only: Selection | None = None,
        *,
        marks: Sequence[Mark] = (),
        list_the_rest: bool = False,
        afresh: bool = False,
        occasion: str = "",
        seconds: float = math.inf,
    ) -> Trial:
        """A runner that cannot select runs everything.

        A red trial may be chance, and is not remembered. One that is meant to be red names its `occasion`, and is.
        """
        key = self._key(tree, only, list_the_rest, occasion, [(mark.path, mark.line) for mark in marks])
        trial = None if afresh else self._remembered(key)
        seconds, is_contained = min(seconds, self._recipe.seconds), occasion == MUTANT and can_contain()
        trial = trial or self._run(tree, _Request(only, marks, list_the_rest, seconds, is_contained))
        if not afresh and (trial.is_green or (occasion and trial.has_a_report and not trial.ended_early)):
            self.worth_keeping[key] = trial
        files = {test.partition("::")[0] for test in trial.tests if "::" in test}
        self._javascript_files.update(path for path in files if syntax.language_of(path) == "javascript")
        self.seconds += trial.seconds
        return trial

    def _key(self, tree: Tree, *details: object) -> str:
        base = base_of(self._edit)
        differing = sorted(path for path, it in tree.items() if path not in base or it != base[path])
        files = [(os.fsencode(path), tree[path]) for path in differing]
        return hashlib.sha256(msgspec.msgpack.encode((__version__, self._recipe, files, repr(details)))).hexdigest()

    def _remembered(self, key: str) -> Trial | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._cache / key).read_bytes(), type=Trial)
        return None

    def _run(self, tree: Tree, request: _Request) -> Trial:
        narrowed = tree | (self._without_other_tests(tree, request.only) if request.only is not None else {})
        trial = self._execute(narrowed, request)
        if narrowed != tree and not trial.has_a_report and trial.exit_code:  # the command may name a file that is gone
            return self._execute(tree, request)
        return trial

    def _without_other_tests(self, tree: Tree, only: Selection) -> Tree:
        """JavaScript's runners each select in their own way, so the others' tests are taken out of the tree."""
        versions = {path: self._version(tree, path) for path in only if syntax.language_of(path) == "javascript"}
        imported = b"".join(
            b"".join(re.findall(rb"""(?:from|require\()\s*["']\..*""", it.content)) for it in versions.values() if it
        )
        narrowed: Tree = {
            path: None for path in self._javascript_files - only.keys() if os.fsencode(Path(path).stem) not in imported
        }
        for path, version in versions.items():
            if version and (names := only[path]) is not None:
                others = (test.node for test in read_tests(path, version.content).tests if test.name not in names)
                blanks = (
                    (it.start_byte, it.end_byte, b"void 0" + b"\n" * (it.end_point[0] - it.start_point[0]))
                    for it in others
                )
                narrowed[path] = Version(syntax.with_replacements(version.content, blanks), version.mode)
        return narrowed

    def _version(self, tree: Tree, path: str) -> Version | None:
        if path in tree:
            return tree[path]
        content = self._edit.read_unchanged(path)
        return None if content is None else Version(content)

    def _execute(self, tree: Tree, request: _Request) -> Trial:
        only, marks, list_the_rest, seconds, is_contained = request
        with tempfile.TemporaryDirectory(prefix="squid-trial-") as scratch:
            reports, hits, shims = (Path(scratch, name) for name in ("reports", "hits", "bin"))
            for folder in (reports, hits, shims):
                folder.mkdir()
            (reports / "selection").write_text(json.dumps([only, list_the_rest]), encoding="utf-8")
            env = {**self._variables(reports, hits, shims), "SQUID_PROBE_NAMES": self._go_pattern(tree, only)}
            env["SQUID_PROBE_COVER"] = "1" if marks else ""
            for stale in self._junit_files():
                stale.unlink()
            argv = ("sh", "-c", without_linters(self._recipe.command))
            with self._laid_out(tree, hits):
                began = time.monotonic()
                exit_code, output = self._start(
                    contained(argv, self._root, Path(scratch)) if is_contained else argv, env, seconds
                )
                paths = [path for path in {*self._edit.paths, *tree} if tree.get(path, True)]
                found = read_reports(reports, self._root, paths, self._junit_files())
            reached = {int(it.name) for it in hits.iterdir() if it.name.isdecimal()}
            reached |= {number for number, mark in enumerate(marks) if (mark.path, mark.line) in found.covered}
        return _trial_of(found, exit_code, time.monotonic() - began, frozenset(reached), output)

    def _start(self, argv: Sequence[str], env: Mapping[str, str], seconds: float) -> tuple[int | None, str]:
        try:
            done = run_program(argv, seconds, env=env, cwd=self._root)
        except TooSlow:
            return None, f"it did not finish in {seconds:.0f} s"
        lines = [line for line in decoded(done.out[-2000:] + b"\n" + done.err[-2000:]).splitlines() if line.strip()]
        return done.code, one_line(" ".join(lines[-3:]), 240)

    def _junit_files(self) -> list[Path]:
        return sorted(self._root.glob(self._recipe.junit)) if self._recipe.junit else []

    def _variables(self, reports: Path, hits: Path, shims: Path) -> dict[str, str]:
        env = {
            name: value
            for name, value in self._env.items()
            if not name.startswith(("SQUID_PROBE_", "NODE_TEST_CONTEXT"))
        }
        search = env.get("PATH", os.defpath)
        for name in (name for name in _SHIMMED if shutil.which(name, path=search)):
            shutil.copyfile(PROBES / "shim.sh", shims / name)
            (shims / name).chmod(0o755)
        python_path = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(PROBES)]))
        return env | {
            "CI": "true",  # so that no runner writes a snapshot, or waits for changes
            "PATH": f"{shims}{os.pathsep}{search}",
            "PYTHONPATH": python_path,
            "NODE_OPTIONS": " ".join([env.get("NODE_OPTIONS", ""), *self._node_options()]).strip(),
            "SQUID_PROBE_PYTHONPATH": python_path,
            "SQUID_PROBE_ROOT": str(self._root),
            "SQUID_PROBE_REPORTS": str(reports),
            "SQUID_PROBE_HITS": str(hits),
        }

    def _node_options(self) -> Iterator[str]:
        yield f"--require={json.dumps(str(PROBES / 'preload.cjs'), ensure_ascii=False)}"
        text = spelled_out(self._recipe.command, self._edit.old)
        if re.search(r" --test\b|node:test", text):
            # Node wants a destination for each reporter, once there are two.
            lacking = len(re.findall(r"--test-reporter[ =]", text)) - text.count("--test-reporter-destination")
            yield f"--test-reporter={(PROBES / 'reporter.mjs').as_uri()}"
            yield from ["--test-reporter-destination=stdout"] * (1 + min(max(lacking, 0), 1))

    def _go_pattern(self, tree: Tree, only: Selection | None) -> str:
        names = []
        for path, wanted in (only or {}).items():
            if path.endswith(".go") and (version := self._version(tree, path)):
                tests = read_tests(path, version.content).tests
                names += [test.name for test in tests if wanted is None or test.name in wanted]
        return f"^({'|'.join(names)})$" if names else ""

    @contextmanager
    def _laid_out(self, tree: Tree, hits: Path) -> Iterator[None]:
        """The files that differ are moved aside and back, so that they keep their filters' form and their times."""
        differing = [path for path, it in tree.items() if path not in self._as_found or it != self._as_found[path]]
        with tempfile.TemporaryDirectory(prefix="squid-aside-") as aside:
            moved = {
                path: Path(aside, str(number))
                for number, path in enumerate(differing)
                if os.path.lexists(self._root / path) and not (self._root / path).is_dir()
            }
            for path, place in moved.items():
                shutil.move(self._root / path, place)
            try:
                for path in differing:
                    _write(self._root / path, tree[path], hits)
                yield
            finally:
                for path in differing:
                    _write(self._root / path, None, hits)
                for path, place in moved.items():
                    _make_room_for(self._root / path)
                    shutil.move(place, self._root / path)
                    # Or a build would keep what it made of the other version.
                    os.utime(self._root / path, follow_symlinks=False)


def _write(path: Path, version: Version | None, hits: Path) -> None:
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):  # Python goes by size and whole seconds
        compiled.unlink()
    if path.is_symlink() or path.is_file():
        path.unlink()
    if version is None:
        return
    _make_room_for(path)
    if version.mode == SYMLINK:
        path.symlink_to(os.fsdecode(version.content))
    else:
        path.write_bytes(version.content.replace(HITS, bytes(hits)))
        path.chmod(int(version.mode[-3:], 8))


def _make_room_for(path: Path) -> None:
    """An edit may put a file where a folder was."""
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.parent.mkdir(parents=True, exist_ok=True)


def _trial_of(reports: Reports, exit_code: int | None, seconds: float, hits: frozenset[int], output: str) -> Trial:
    tests = (
        reports.tests if reports.tests or reports.languages else {THE_COMMAND: "passed" if exit_code == 0 else "failed"}
    )
    ended_early = exit_code is None or reports.unended > 0
    messages = reports.messages if reports.tests else {THE_COMMAND: output}
    return Trial(tests, messages, frozenset(reports.languages), exit_code, ended_early, seconds, hits, output)


def selection_of(tests: Collection[str]) -> dict[str, list[str] | None]:
    """For these ids. JavaScript's names may be made at run time, so there it is the whole file."""
    selection: dict[str, list[str] | None] = {}
    for path, _, rest in (test.partition("::") for test in tests):
        names = selection.setdefault(path, [])
        if not rest or syntax.language_of(path) not in ("python", "go") or ANY_NAME in rest:
            selection[path] = None
        elif names is not None:
            names.append(re.split(r"[\[/]", rest)[0].rpartition("::")[2])
    return selection
