from squid_bot.agents.outcome import Cost, Outcome
from squid_bot.clock import MINUTE
from tests.support.fleet import tick
from tests.support.simulation import Simulation


def test_a_rough_day_ends_with_every_issue_merged_or_asked_about(repo, clock, monkeypatch):
    simulation = Simulation(repo, clock, monkeypatch, seed=1, issues=6, days=1)
    simulation.run()
    assert simulation.verify()["merged"] >= 4


def test_an_agent_that_stays_unreachable_is_asked_about_once(repo, clock, monkeypatch):
    simulation = Simulation(repo, clock, monkeypatch, seed=1, issues=1, days=0)
    simulation.outcome_of = lambda *_: Outcome("offline", cost=Cost(0))
    for _ in range(48):
        tick(simulation.project, "promoter")
        clock.sleep(10 * MINUTE)
    assert len(simulation.project.store.ledger.of_kind("asked")) == 1
