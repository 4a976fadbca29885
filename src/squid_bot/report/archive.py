"""Keeps reports: reads, writes and joins copies of `metrics.json`, and publishes them on a branch."""

import codecs
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from squid_bot.errors import Refused, ServiceError, UsageError
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.report.model import FORMAT, Day, DayReading, Metrics
from squid_bot.text import one_line

FILES = METRICS, DASHBOARD, WEEKLY = "metrics.json", "dashboard.svg", "report.md"

ATTEMPTS = 5
SUBJECT = "Update the dashboard [skip ci]"
SITE_BRANCHES = ("gh-pages", "pages")  # made to hold what is published
_PLAIN_NAME = re.compile(r"\w[\w-]*([./][\w-]+)*(?<!\.lock)", re.ASCII)  # needs no quoting in a URL


def decode(content: bytes, where: str, repo: str) -> Metrics:
    """`where` names the file in messages."""
    try:
        raw = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8))
        metrics = msgspec.convert(_upgraded(raw, where), Metrics)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f"{where} is damaged ({one_line(str(error), 200)}) and was left as it is. "
            "Restore a copy, or move it away to start afresh."
        ) from None
    if metrics.repo and metrics.repo.lower() != repo.lower():
        raise UsageError(
            f"{where} is about {one_line(metrics.repo, 140)}, not {repo}, and was left as it is. "
            "Give each repository its own, or correct `repo` in it after a rename."
        )
    return metrics


def _upgraded(raw: Any, where: str) -> Any:
    match raw:
        case {"format": int(number)} if number > FORMAT:
            raise UsageError(f"{where} was written by a newer squid-bot and was left as it is. Upgrade squid-bot.")
        case {"days": dict(days)}:
            for day in days.values():
                match day:
                    case {"detail": {"reruns": {"by_workflow": dict(tallies)}}}:  # a bare count is accepted too
                        tallies |= {name: {"runs": count} for name, count in tallies.items() if isinstance(count, int)}
    return raw


def encode(metrics: Metrics) -> bytes:
    """Indented for people, except for each day's `reading`, which is long and only for the next report."""
    plain = msgspec.to_builtins(replace(metrics, format=FORMAT, days=dict(sorted(metrics.days.items()))))
    readings = [msgspec.json.encode(day["reading"]) for day in plain["days"].values()]
    for day in plain["days"].values():
        day["reading"] = None
    *parts, last = msgspec.json.format(msgspec.json.encode(plain), indent=1).split(b'"reading": null')
    return b"".join(part + b'"reading": ' + it for part, it in zip(parts, readings, strict=True)) + last + b"\n"


def joined(ours: Metrics, theirs: Metrics) -> Metrics:
    """Each part of each day from whichever read it later, so that neither writer erases the other."""
    newer = max(ours, theirs, key=lambda metrics: metrics.updated.timestamp() if metrics.updated else 0)
    days = theirs.days | ours.days
    days |= {when: _joined_day(ours.days[when], theirs.days[when]) for when in ours.days.keys() & theirs.days.keys()}
    return replace(newer, days=days)


def _joined_day(*days: Day) -> Day:
    merges = max(days, key=lambda day: (day.merged is not None, day.reading.merged_at))
    runs = max(days, key=lambda day: (day.runs is not None, day.reading.runs_at))
    fleet = max(days, key=lambda day: (day.fleet is not None, day.reading.fleet_at))
    times = (merges.reading.merged_at, runs.reading.runs_at, fleet.reading.fleet_at)
    reading = DayReading(*times, runs.reading.fingerprint, runs.reading.sample)
    incomplete = merges.incomplete or runs.incomplete
    return Day(merges.merged, merges.merged_by_class, runs.runs, runs.detail, fleet.fleet, incomplete, reading)


class DashboardBranch:
    def __init__(self, clone: Clone, name: str, repo: str) -> None:
        if not _PLAIN_NAME.fullmatch(name):
            raise UsageError(f"cannot publish to {name!r}; name a branch of letters, digits and - _ . /")
        self.name = name
        self._clone = clone
        self._repo = repo

    def read(self) -> Metrics | None:
        return self._metrics_at(self._tip())

    def publish(self, metrics: Metrics, render: Callable[[Metrics], Mapping[str, bytes]]) -> Mapping[str, bytes]:
        """Never forced: when another writer gets in first, its figures are taken in and the files are made again."""
        for _ in range(ATTEMPTS):
            tip = self._tip()
            theirs = self._metrics_at(tip)
            files = render(joined(metrics, theirs) if theirs else metrics)
            try:
                self._clone.push(self._commit(files, tip), self.name)
                return files
            except GitError as error:
                if self._tip() == tip:
                    raise ServiceError(f"cannot publish to {self.name}: {error}. May the token push there?") from None
        raise ServiceError(f"{self.name} moved during each of {ATTEMPTS} attempts to publish; try again")

    def _tip(self) -> str | None:
        try:
            return self._clone.fetch(self.name) if self._clone.remote_tip(self.name) else None
        except GitError as error:
            raise ServiceError(f"cannot read the branch {self.name}: {error}") from None

    def _metrics_at(self, tip: str | None) -> Metrics | None:
        if tip is None:
            return None
        text = self._clone.read(tip, METRICS)
        metrics = None if text is None else decode(text.encode(), f"{METRICS} on {self.name}", self._repo)
        if not self._is_for_reports(tip):
            raise Refused(f"the branch {self.name} holds someone's work, and was left as it is; name another branch")
        return metrics

    def _is_for_reports(self, tip: str) -> bool:
        """A report began it, or was the last to write to it, or it is a site with nothing in a report's place."""
        clone = self._clone
        subjects = clone.git("log", "--first-parent", "--format=%s", tip).split("\n")
        is_a_site = self.name in SITE_BRANCHES and (SUBJECT in subjects or not {*FILES} & {*clone.paths(tip)})
        first_commit = clone.git("rev-list", "--first-parent", "--max-parents=0", tip)
        return is_a_site or subjects[0] == SUBJECT or METRICS in clone.paths(first_commit)

    def _commit(self, files: Mapping[str, bytes], tip: str | None) -> str:
        """Other files on the branch stay."""
        git = self._clone.git
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            git("read-tree", tip or "--empty", env=index)
            for name, content in files.items():
                blob = git("hash-object", "-w", "--stdin", stdin=content.decode())
                git("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}", env=index)
            tree = git("write-tree", env=index)
        return self._clone.commit(tree, [tip] if tip else [], SUBJECT)
