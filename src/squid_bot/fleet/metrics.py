"""Prometheus metrics. A scrape reads the store and the sensors, never the forge."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from squid_bot.box.status import read_box
from squid_bot.errors import SquidError, UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.store.ledger import Event
from squid_bot.store.scorecard import RUN_ENDED
from squid_bot.store.store import LIVE, Store

LOOPBACK = "127.0.0.1"
# Present from the start, so that a rate counts the first of each.
USUAL_EVENTS = ("merged", "issue-merged", "main-red", "repair", "reverted", "asked", "fault")


@contextmanager
def serving_metrics(repositories: Callable[[], Sequence[Repository]], port: int, host: str = LOOPBACK) -> Iterator[int]:
    """Gives the port, which the system chooses when it is 0."""
    registry = CollectorRegistry()
    registry.register(FleetCollector(repositories))
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot serve metrics on {host} port {port}: {error}; choose another") from None
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()


class FleetCollector:
    def __init__(self, repositories: Callable[[], Sequence[Repository]]) -> None:
        self._repositories = repositories
        self._lock = threading.Lock()
        self._began_at = time.time()
        self._collectors: dict[str, _RepositoryCollector] = {}

    def collect(self) -> Iterable[Metric]:
        """A repository that cannot be read has no series, and costs the others none of theirs."""
        families: dict[str, Metric] = {}
        with self._lock:
            for repository in (repositories := self._repositories()):
                with suppress(SquidError, sqlite3.Error):
                    for family in self._of(repository):
                        named = [it._replace(labels={"repo": repository.name, **it.labels}) for it in family.samples]
                        family.samples = []
                        families.setdefault(family.name, family).samples += named
        return [*families.values(), *(_box(repositories[0]) if repositories else ())]

    def _of(self, repository: Repository) -> list[Metric]:
        with closing(repository.store.database):  # each scrape has its own thread, and so its own connection
            if repository.identity not in self._collectors:
                self._collectors[repository.identity] = _RepositoryCollector(repository.store, self._began_at)
            return self._collectors[repository.identity].collect(repository)


class _RepositoryCollector:
    def __init__(self, store: Store, since: float) -> None:
        self._counted = store.ledger.last_id(before=since)
        self._events = Counter(dict.fromkeys(USUAL_EVENTS, 0))
        self._outcomes: Counter[str] = Counter(done=0)
        self._usd = self._seconds = 0.0

    def collect(self, repository: Repository) -> list[Metric]:
        for event in repository.store.ledger.after(self._counted):
            self._count(event)
        return [*self._counters(), *self._work(repository.store, repository.max_workers)]

    def _count(self, event: Event) -> None:
        self._counted = event.id
        self._events[event.kind] += 1
        if event.kind == RUN_ENDED:
            self._outcomes[event.data["outcome"]] += 1
            self._usd += event.data["usd"] or 0
            self._seconds += event.data["seconds"]

    def _counters(self) -> Iterator[Metric]:
        yield _by("kind", self._events, "events", "Events in the ledger.", CounterMetricFamily)
        yield _by("outcome", self._outcomes, "runs", "Agent runs that ended.", CounterMetricFamily)
        yield CounterMetricFamily("squid_bot_spend_usd", "What ended runs cost, where known.", self._usd)
        yield CounterMetricFamily("squid_bot_agent_seconds", "How long ended runs took.", self._seconds)

    def _work(self, store: Store, max_workers: int) -> Iterator[Metric]:
        issues = Counter[str](queued=0, running=0, in_pr=0, asking=0)
        issues.update(item.state for item in store.items.on(LIVE))
        gate = store.gate.get()
        health = _one_of(store.main.get().health, "green", "red", "unknown")
        yield _by("state", issues, "issues", "Issues that the fleet has taken on.")
        yield _by("state", Counter(pull.state for pull in store.pulls.on(LIVE)), "prs", "Open pull requests.")
        yield _gauge("workers_max", "Agent runs that may go at once.", max_workers)
        yield _gauge("questions_open", "Questions that await the owner.", len(store.questions.open()))
        yield _gauge("paused", "1 while launches are paused.", gate.paused)
        yield _by("cause", _one_of(gate.cause or "none"), "launches_held", "1 for what holds launches back.")
        yield _by("health", health, "main", "1 for the base branch's health.")


def _box(repository: Repository) -> Iterator[Metric]:
    box = read_box(repository.host)
    now = box.readings
    pressures = {"cpu": now.cpu_pressure, "memory": now.memory_pressure, "io": now.io_pressure}
    known = {resource: percent / 100 for resource, percent in pressures.items() if percent is not None}
    yield _by("verdict", _one_of(box.verdict, "GREEN", "YELLOW", "RED"), "box", "1 for the box's verdict.")
    yield _by("state", {"held": box.slots_held, "free": box.free_slots}, "heavy_slots", "Heavy slots.")
    yield _gauge("heavy_waiting", "Jobs that wait for a heavy slot.", len(box.waiting))
    yield _by("resource", known, "pressure_ratio", "The share of time in which tasks were stalled.")


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"squid_bot_{name}", about, value)


def _by(
    label: str,
    values: Mapping[str, float],
    name: str,
    about: str,
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(f"squid_bot_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _one_of(current: str, *others: str) -> dict[str, float]:
    return dict.fromkeys(others, 0.0) | {current: 1}
