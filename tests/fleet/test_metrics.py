import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from squid_bot.errors import UsageError
from squid_bot.fleet.metrics import serving_metrics
from squid_bot.store.launching import Gate
from squid_bot.store.work import IssueRecord
from tests.support.repository import Repository


def scrape(port, name="my-project"):
    """That repository's series, and the box's."""
    families = text_string_to_metric_families(httpx.get(f"http://127.0.0.1:{port}/metrics").text)
    samples = [it for family in families for it in family.samples if it.labels.pop("repo", name) == name]
    return {(it.name, *it.labels.values()): it.value for it in samples}


def test_a_scrape_shows_the_fleet_and_counts_each_event_once(repo):
    project = repo.project()
    with serving_metrics(lambda: [project], 0) as port:
        assert scrape(port)["squid_bot_events_total", "merged"] == 0
        project.store.items.put(IssueRecord(1, "Edit", "", 0, 0))
        project.store.gate.put(Gate("day-budget", paused=True))
        project.store.ledger.add("run-ended", 1, "", outcome="done", seconds=90, usd=1.5)
        scrape(port)
        found = scrape(port)
    assert found["squid_bot_issues", "queued"] == found["squid_bot_runs_total", "done"] == 1
    assert found["squid_bot_launches_held", "day-budget"] == found["squid_bot_paused",] == 1
    assert found["squid_bot_spend_usd_total",] == 1.5
    assert sum(found["squid_bot_box", verdict] for verdict in ("GREEN", "YELLOW", "RED")) == 1


def test_each_repository_has_its_own_series(repo, tmp_path):
    projects = [repo.project(), Repository.create(tmp_path / "web").project()]
    with serving_metrics(lambda: projects, 0) as port:
        projects[1].store.ledger.add("merged", 1, "")
        assert [scrape(port, name)["squid_bot_events_total", "merged"] for name in ("my-project", "web")] == [0, 1]


def test_a_port_in_use_is_a_clear_error(repo):
    project = repo.project()
    with (
        serving_metrics(lambda: [project], 0) as port,
        pytest.raises(UsageError, match=f"127.0.0.1 port {port}"),
        serving_metrics(lambda: [project], port),
    ):
        pass
