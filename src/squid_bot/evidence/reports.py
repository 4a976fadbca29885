"""Reads what test runners report, into one shape. A test's id is `file::group::name`, and a file's is its path."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from xml.etree import ElementTree

from squid_bot.text import decoded, one_line, parsed_json, printable

# `unrun` was collected and never ended. `listed` was collected and not asked for. `unloadable` is said of a file.
Outcome = Literal["passed", "failed", "skipped", "unloadable", "unrun", "listed"]
_WORST_FIRST: tuple[Outcome, ...] = ("unloadable", "failed", "skipped", "passed", "unrun", "listed")
_WORDS: dict[str, Outcome] = {
    "passed": "passed",
    "pass": "passed",
    "ok": "passed",
    "failed": "failed",
    "fail": "failed",
    "FAILED": "failed",
    "run": "unrun",
}


@dataclass
class Reports:
    tests: dict[str, Outcome] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    languages: set[str] = field(default_factory=set)  # of the runners that reported
    unended: int = 0  # runners that began, and never said that they had ended
    covered: set[tuple[str, int]] = field(default_factory=set)  # lines, where the toolchain measures that

    def add(self, test_id: str, outcome: Outcome, message: str = "") -> None:
        """A test may be reported more than once, as when its clean-up fails."""
        self.tests[test_id] = min(outcome, self.tests.get(test_id, outcome), key=_WORST_FIRST.index)
        if message and outcome in ("failed", "unloadable"):
            self.messages.setdefault(test_id, one_line(message, 300))


def read_reports(folder: Path, root: Path, paths: Collection[str], junit: Collection[Path]) -> Reports:
    """`paths` are the files of the tree that was tested, at `root`."""
    reports = Reports()
    for file in sorted(folder.glob("*-*.*")):
        text = decoded(file.read_bytes())
        reports.languages.add(file.name.partition("-")[0])
        match file.suffix:
            case ".jsonl":
                _read_our_lines(text, reports)
            case ".json":
                _read_jest(text, root, reports)
            case ".events":
                _read_go(text, _GoPackages(root, paths), reports)
            case ".cover":
                reports.covered |= set(_go_coverage(text, _GoPackages(root, paths)))
            case ".text":
                _read_cargo(printable(text), paths, reports)
    for file in junit if not reports.tests else ():
        _read_junit(file, reports)
    return reports


def _json_lines(text: str) -> Iterator[dict[str, Any]]:
    for line in text.split("\n"):
        with suppress(ValueError):  # the last may be cut off
            yield dict(parsed_json(line))


def _read_our_lines(text: str, reports: Reports) -> None:
    for line in _json_lines(text):
        if "event" in line:
            reports.unended += 1 if line["event"] == "start" else -1
        elif line.get("outcome") in _WORST_FIRST:
            reports.add(line["id"], line["outcome"], line.get("message", ""))


def _read_jest(text: str, root: Path, reports: Reports) -> None:
    """And vitest, which has the same format."""
    for file in next(_json_lines(text.replace("\n", " ")), {}).get("testResults", ()):
        path, seen = file["name"].removeprefix(f"{root}/"), Counter[str]()
        for test in file["assertionResults"]:
            test_id = "::".join([path, *filter(None, test["ancestorTitles"]), test["title"]])
            seen[test_id] += 1
            numbered = f"{test_id}[{seen[test_id]}]" if seen[test_id] > 1 else test_id
            message = printable("".join(test.get("failureMessages") or ())).partition("\n    at ")[0]
            reports.add(numbered, _WORDS.get(test["status"], "skipped"), message)
        if file["status"] == "failed" and all(test["status"] != "failed" for test in file["assertionResults"]):
            reports.add(path, "unloadable", file.get("message", ""))


class _GoPackages:
    def __init__(self, root: Path, paths: Collection[str]) -> None:
        self._root = root
        self._tests = [path for path in paths if path.endswith("_test.go")]
        modules = ((path, re.search(r"module\s+(\S+)", self._read(path))) for path in paths if path.endswith("go.mod"))
        self._folders = {found[1]: PurePosixPath(path).parent for path, found in modules if found}

    def _read(self, path: str) -> str:
        return decoded((self._root / path).read_bytes()) if (self._root / path).is_file() else ""

    def path_of(self, imported: str) -> str:
        module = max((it for it in self._folders if f"{imported}/".startswith(f"{it}/")), key=len, default=None)
        return str(self._folders[module] / imported.removeprefix(module).lstrip("/")) if module else imported

    def tests_in(self, package: str) -> dict[str, str]:
        """Each one's file, by its name."""
        files = (path for path in self._tests if str(PurePosixPath(path).parent) == self.path_of(package))
        return {name: path for path in files for name in re.findall(r"^func (\w+)", self._read(path), re.MULTILINE)}


def _read_go(text: str, packages: _GoPackages, reports: Reports) -> None:
    files: dict[str, dict[str, str]] = {}
    output: dict[str, str] = {}
    unbuilt = set(re.findall(r"FAIL(?:\t|\\t)(\S+) \[(?:build|setup) failed\]", text))
    for event in (event for event in _json_lines(text) if "Test" in event):
        package, name = event["Package"], event["Test"]
        if package not in files:
            files[package] = packages.tests_in(package)
        test_id = f"{files[package].get(name.partition('/')[0], package)}::{name}"
        if event["Action"] == "output" and not event["Output"].lstrip().startswith(("===", "---")):
            output.setdefault(test_id, event["Output"])
        elif event["Action"] in ("run", "pass", "fail", "skip"):
            reports.add(test_id, _WORDS.get(event["Action"], "skipped"), output.get(test_id, ""))
    for path in {path for package in unbuilt for path in packages.tests_in(package).values()}:
        reports.add(path, "unloadable", "it does not compile")


def _go_coverage(profile: str, packages: _GoPackages) -> Iterator[tuple[str, int]]:
    for imported, first, last in re.findall(r"^(.+):(\d+)\.\d+,(\d+)\.\d+ \d+ [1-9]", profile, re.MULTILINE):
        yield from ((packages.path_of(imported), line) for line in range(int(first), int(last) + 1))


def _read_cargo(text: str, paths: Collection[str], reports: Reports) -> None:
    """Stable Rust has no other format than its text."""
    target, seen = "", Counter[str]()
    for line in text.splitlines():
        if found := re.match(r"\s+(?:Running (?:unittests )?(\S+)|Doc-tests)", line):
            target = found[1] or ""
        elif re.match(r"running \d+ tests?$|test result: ", line):
            reports.unended += 1 if line.startswith("running") else -1
        elif found := re.match(
            r"test (.+?)(?: \(line \d+\))?(?: - should panic| - compile\w*)? \.\.\. (ok|FAILED|ignored)", line
        ):
            test_id = _rust_id(target, found[1], paths)
            seen[test_id] += 1
            reports.add(test_id + (f"[{seen[test_id]}]" if seen[test_id] > 1 else ""), _WORDS.get(found[2], "skipped"))
    if not reports.tests and (error := re.search(r"^error(\[E\d+\]|: could not compile).*", text, re.MULTILINE)):
        for path in (path for path in paths if path.endswith(".rs")):
            reports.add(path, "unloadable", error[0])


def _rust_id(target: str, name: str, paths: Collection[str]) -> str:
    """A unit test is in the file of its longest module that has one."""
    if not target:
        return name.replace(" - ", "::example of ", 1)
    modules, folder = name.split("::")[:-1], PurePosixPath(target).parent
    stems = (folder.joinpath(*modules[:length]) for length in range(len(modules), 0, -1))
    endings = [*(f"{stem}{ending}" for stem in stems for ending in (".rs", "/mod.rs")), target]
    return next(
        (f"{path}::{name}" for it in endings for path in paths if f"/{path}".endswith(f"/{it}")), f"{target}::{name}"
    )


def _read_junit(file: Path, reports: Reports) -> None:
    try:
        cases = list(ElementTree.parse(file).iter("testcase"))
    except ElementTree.ParseError:
        reports.unended += 1
        return
    for case in cases:
        fault = next((it for it in case if it.tag in ("failure", "error")), None)
        outcome: Outcome = (
            "failed" if fault is not None else "skipped" if case.find("skipped") is not None else "passed"
        )
        message = "" if fault is None else f"{fault.get('type', '')}: {fault.get('message', '')}"
        reports.add(f"{case.get('classname', '')}::{case.get('name', '')}", outcome, message)
