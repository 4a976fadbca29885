"""Reports each test of pytest or unittest as a line of JSON, and leaves out those that were not asked for.

It runs in the project's interpreter, so it keeps to Python 3.7 and the standard library. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, TypeVar

ROOT = os.path.realpath(os.environ["SQUID_PROBE_ROOT"])
REPORTS = os.environ["SQUID_PROBE_REPORTS"]
with open(os.path.join(REPORTS, "selection"), encoding="utf-8") as given:
    WANTED, LIST_THE_REST = json.load(given)  # by file: the tests' names, or None for all. None itself for everything


class Report:
    """Of one run. A runner that a test starts, in this process or another, is no part of it."""

    is_taken = False

    def __init__(self) -> None:
        Report.is_taken, os.environ["SQUID_PROBE_TAKEN"] = True, "1"
        self._file = open(os.path.join(REPORTS, f"python-{os.urandom(6).hex()}.jsonl"), "w", encoding="utf-8")  # noqa: SIM115
        self._pid = os.getpid()
        self.write(event="start")

    def write(self, **fields: str) -> None:
        if os.getpid() == self._pid:
            self._file.write(json.dumps(fields) + "\n")
            self._file.flush()

    def is_wanted(self, test_id: str) -> bool:
        """It also reports that the test was collected."""
        path, _, rest = test_id.partition("::")
        names = None if WANTED is None else WANTED.get(path, ())
        is_wanted = names is None or rest.partition("[")[0].rpartition("::")[2] in names
        if is_wanted or LIST_THE_REST:
            self.write(id=test_id, outcome="unrun" if is_wanted else "listed")
        return is_wanted

    def end(self) -> None:
        self.write(event="end")
        self._file.close()
        Report.is_taken = False
        os.environ.pop("SQUID_PROBE_TAKEN", None)


def relative(path: object) -> str:
    return os.path.relpath(os.path.realpath(str(path)), ROOT)


def join(runner: ModuleType) -> None:
    if runner.__name__ == "unittest.runner":
        _join_unittest(runner.TextTestRunner)
    else:
        vars(runner)["default_plugins"] += (__name__,)


# pytest

_INTERNAL_ERROR, _NO_TESTS = 3, 5
Hook = TypeVar("Hook")


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    if Report.is_taken:
        return
    plugins = early_config.pluginmanager
    options = ["--maxfail=0", "--continue-on-collection-errors"]
    if plugins.hasplugin("pytest_cov"):
        options.append("--cov-fail-under=0")  # the old tests need not cover the new code
    if WANTED is not None and plugins.hasplugin("xdist"):
        options.append("-n0")
    position = args.index("--") if "--" in args else len(args)
    args[position:position] = options
    plugins.register(PytestPlugin(str(early_config.rootdir), Report()))


def around_others(hook: Hook) -> Hook:
    """What `pytest.hookimpl(hookwrapper=True)` does. pytest may not be imported here, or installed at all."""
    vars(hook)["pytest_impl"] = {"hookwrapper": True}
    return hook


def optional(hook: Hook) -> Hook:
    vars(hook)["pytest_impl"] = {"optionalhook": True}
    return hook


class PytestPlugin:
    def __init__(self, rootdir: str, report: Report) -> None:
        self._rootdir = rootdir
        self._report = report

    def _id_of(self, node_id: str) -> str:
        path, separator, rest = node_id.partition("::")
        return relative(os.path.join(self._rootdir, path)) + separator + rest

    def _record(self, result: Any, outcome: str) -> None:
        crash = getattr(result.longrepr, "reprcrash", None)
        message = (
            str(crash.message if crash else str(result.longrepr).strip().rpartition("\n")[2]) if result.failed else ""
        )
        is_a_subtest = hasattr(result, "context")
        if result.failed or not is_a_subtest:
            self._report.write(id=self._id_of(result.nodeid), outcome=outcome, message=message[:300])

    @around_others
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        is_a_file = isinstance(collector, sys.modules["pytest"].File) and not collector.nodeid.endswith("__init__.py")
        if is_a_file and WANTED is not None and not LIST_THE_REST and self._id_of(collector.nodeid) not in WANTED:
            collector.collect = list
        yield

    @around_others
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        yield
        items[:] = [item for item in items if self._report.is_wanted(self._id_of(item.nodeid))]

    @optional
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        for node_id in ids:
            self._report.is_wanted(self._id_of(node_id))

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._record(report, "unloadable" if report.failed else "skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._record(report, "skipped" if hasattr(report, "wasxfail") else report.outcome)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if WANTED is not None and exitstatus == _NO_TESTS:
            session.exitstatus = 0  # a later runner of the same command may have them
        if exitstatus != _INTERNAL_ERROR:
            self._report.end()


# unittest

_OUTCOMES = {
    **dict.fromkeys(("addSuccess", "addSubTest"), "passed"),
    **dict.fromkeys(("addFailure", "addError", "addUnexpectedSuccess"), "failed"),
    **dict.fromkeys(("addSkip", "addExpectedFailure"), "skipped"),
}


def _join_unittest(runner_class: Any) -> None:
    run = runner_class.run

    def run_and_report(runner: Any, suite: Any) -> Any:
        if Report.is_taken:
            return run(runner, suite)
        report, make_result = Report(), runner._makeResult
        tests = [test for test in _flattened(suite) if _is_a_stand_in(test) or report.is_wanted(_id_of(test))]
        runner.failfast, runner._makeResult = False, lambda: _reporting(make_result(), report)
        result = run(runner, suite if WANTED is None else sys.modules["unittest"].TestSuite(tests))
        report.end()
        return result

    runner_class.run = run_and_report


def _flattened(suite: Any) -> list[Any]:
    return [test for part in suite for test in _flattened(part)] if hasattr(suite, "__iter__") else [suite]


def _is_a_stand_in(test: Any) -> bool:
    """For a module that was skipped, or could not be imported."""
    return bool(type(test).__module__ == "unittest.loader")


def _id_of(test: Any) -> str:
    if _is_a_stand_in(test):
        name = test._testMethodName.replace(".", "/") + ".py"
        places = (os.path.join(entry, name) for entry in sys.path)
        return relative(next((place for place in places if os.path.exists(place)), name))
    if hasattr(test, "_dt_test"):
        return f"{relative(test._dt_test.filename)}::{test.id()}"
    if not hasattr(test, "_testMethodName"):  # a failure in the set-up of a class or a module
        return str(test)
    path = getattr(sys.modules.get(type(test).__module__), "__file__", type(test).__module__)
    return f"{relative(path)}::{type(test).__name__}::{test._testMethodName}"


def _reporting(result: Any, report: Report) -> Any:
    ended: set[str] = set()

    def record(name: str, test: Any, error: Any) -> None:
        outcome = _OUTCOMES[name]
        if name == "addSubTest" and error:
            outcome = "failed"
        message = f"{error[0].__name__}: {error[1]}".strip() if error else ""
        if error and _is_a_stand_in(test):
            report.write(id=_id_of(test), outcome="unloadable", message=message[-300:])
        elif not hasattr(test, "test_case"):  # a subtest that is skipped says nothing of the others
            report.write(id=_id_of(test), outcome=outcome, message=message[:300])
            ended.add(_id_of(test))

    def wrapped(name: str, original: Any) -> Any:
        def add(test: Any, *details: Any) -> None:
            record(name, test, details[-1] if details and isinstance(details[-1], tuple) else None)
            original(test, *details)

        return add

    def stop_test(test: Any, original: Any = result.stopTest) -> None:
        if _id_of(test) not in ended and not _is_a_stand_in(test):  # all of its subtests were skipped
            report.write(id=_id_of(test), outcome="skipped")
        original(test)

    for name in _OUTCOMES:
        setattr(result, name, wrapped(name, getattr(result, name)))
    result.stopTest = stop_test
    return result
