import pytest

from tests.support.simulation import Simulation


@pytest.mark.timeout(1800)
def test_a_week_of_limits_outages_crashes_and_red_spells(repo, clock, monkeypatch):
    simulation = Simulation(repo, clock, monkeypatch, seed=7, issues=200, days=7)
    simulation.run()
    summary = simulation.verify()
    print(summary)
    assert {"usage_limit", "offline", "killed", "overloaded"} <= set(summary["outcomes"])
    assert {"box-red", "day-budget"} <= set(summary["pauses"])
    assert min(summary["restarts"], summary["of unknown cost"]) > 0
