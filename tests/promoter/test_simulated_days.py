from tests.support.simulation import Simulation


def test_a_rough_day_ends_with_every_issue_merged_or_asked_about(repo, clock, monkeypatch):
    simulation = Simulation(repo, clock, monkeypatch, seed=1, issues=6, days=1)
    simulation.run()
    assert simulation.verify()["merged"] >= 4
