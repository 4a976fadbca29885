"""Notices change between passes with conditional requests, which cost no quota while nothing changes.

No one list shows everything: a finished check does not touch its pull request, and a third party's status shows only
on its commit. So three lists are always watched, and a commit is too while it waits for a third party alone.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, NamedTuple
from urllib.parse import quote

from squid_bot.errors import NotFound
from squid_bot.forge.github import checks
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.replies import Json
from squid_bot.forge.github.results import Reports
from squid_bot.forge.protocol import Denied

PROBES_A_POLL = 60  # more than these take turns, to stay far below the secondary rate limit
Marks = frozenset[Hashable]


class Probe(NamedTuple):
    path: str
    marks: Callable[[Any], Iterable[Hashable]]  # what in the reply is news, when it was not there before
    query: tuple[tuple[str, str], ...] = (("per_page", "100"),)


def _issue_marks(issues: list[Json]) -> Iterable[Hashable]:
    return (hash(repr(issue)) for issue in issues)  # `updated_at` alone would miss a second change in one second


def _run_marks(body: Json) -> Iterable[Hashable]:
    runs = body.get("workflow_runs", [body])
    return ((run["id"], run.get("run_attempt", 1)) for run in runs if run["status"] == "completed")


def _status_marks(statuses: list[Json]) -> Iterable[Hashable]:
    return {it.name: (it.name, it.state) for it in map(checks.status_from_rest, reversed(statuses))}.values()


def _check_run_marks(body: Json) -> Iterable[Hashable]:
    return ((check.name, check.state) for check in map(checks.check_run_from_rest, body["check_runs"]))


ISSUES = Probe("issues", _issue_marks, (("state", "all"), ("sort", "updated"), ("per_page", "20")))
RUNS = Probe("actions/runs", _run_marks, (("exclude_pull_requests", "true"), ("per_page", "100")))


class Watch:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lists = [ISSUES, RUNS]
        self._commits: dict[Probe, Marks] = {}  # whose turn is next comes first
        self._running: set[int] = set()
        self._listed_runs: set[int] = set()
        self._seen: dict[Probe, Marks] = {}
        self._found: dict[Probe, Marks] = {}
        self._has_looked = False  # since the last reading
        self._renewing: int | None = None  # the thread that does; what other turns read is not watched

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """What is added in here replaces what was watched. Outside, adding does nothing."""
        found: dict[Probe, Marks] = {}
        self._found, self._running, self._renewing = found, set(), get_ident()
        try:
            yield
        finally:
            self._renewing = None
        # Marks from before the last reading would hide a result that has gone and come back.
        latest = self._commits if self._has_looked else found
        self._has_looked = False
        kept = {probe: latest[probe] for probe in self._commits if probe in found}
        self._commits = kept | {probe: marks for probe, marks in found.items() if probe not in kept}

    def add_branch(self, name: str, tip: str) -> None:
        if self._renewing == get_ident():
            probe = _tip_of(name)
            self._lists, self._seen[probe] = [ISSUES, RUNS, probe], frozenset([tip])

    def add(self, reports: Reports, required: Iterable[str]) -> None:
        if self._renewing != get_ident():
            return
        results = reports.results(required)
        if running := {run.id for run in results.runs if not run.finished}:
            self._running |= running  # the end of a run brings a pass anyway
            return
        missing = any(not results.named(name) for name in required)
        statuses = reports.current_statuses()
        check_runs = [check for suite in reports.suites if suite.run is None for check in suite.results()]
        if missing or any(status.state != "success" for status in statuses):
            probe = _statuses_of(reports.sha)
            self._found[probe] = frozenset((status.name, status.state) for status in statuses)
        if not reports.partial_view and (missing or any(it.failed or it.state == "pending" for it in check_runs)):
            probe = _check_runs_of(reports.sha)
            self._found[probe] = frozenset((it.name, it.state) for suite in reports.suites for it in suite.results())

    def changed(self) -> bool:
        """Marks are kept only once every probe has answered, so that a fault loses no news."""
        lists = {probe: self._look(probe) for probe in self._lists}
        # Runs are listed by creation, so a slow or repeated one can be off the first page.
        unlisted = sorted(self._running - self._listed_runs)[:PROBES_A_POLL]
        ended = [self._look(Probe(f"actions/runs/{run_id}", _run_marks, ())) for run_id in unlisted]
        commits = {probe: self._look(probe) for probe in list(self._commits)[:PROBES_A_POLL]}
        news = any(probe not in self._seen or marks - self._seen[probe] for probe, marks in lists.items())
        news |= any(marks - self._commits[probe] for probe, marks in commits.items())
        self._seen, self._has_looked = lists, True
        self._commits = {probe: marks for probe, marks in self._commits.items() if probe not in commits} | commits
        return news or any(ended)

    def _look(self, probe: Probe) -> Marks:
        try:
            body = self._client.get(probe.path, **dict(probe.query))
        except (NotFound, Denied):  # then only the passes see it
            return frozenset()
        if probe is RUNS:
            self._listed_runs = {run["id"] for run in body["workflow_runs"]}
        return frozenset(probe.marks(body))


def _tip_marks(ref: Json) -> Iterable[Hashable]:
    return [ref["object"]["sha"]]


def probes_for(branch: str, commit: str) -> dict[str, Probe]:
    """One of each kind, by what people call it."""
    return {
        "changes to issues": ISSUES,
        "changes to runs": RUNS,
        "the base's tip": _tip_of(branch),
        "commit statuses": _statuses_of(commit),
        "check runs": _check_runs_of(commit),
    }


def _tip_of(branch: str) -> Probe:
    return Probe(f"git/ref/heads/{quote(branch)}", _tip_marks, ())


def _statuses_of(commit: str) -> Probe:
    return Probe(f"commits/{commit}/statuses", _status_marks)


def _check_runs_of(commit: str) -> Probe:
    return Probe(f"commits/{commit}/check-runs", _check_run_marks)
