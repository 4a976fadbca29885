import pytest

from squid_bot.agents.outcome import Outcome, Window
from squid_bot.config.schema import PromoterSettings
from squid_bot.fleet.budget import Purse
from squid_bot.fleet.gate import Box, Conditions, gate
from squid_bot.promoter import agents
from squid_bot.store.launching import AgentStanding, Control

NOW = 1_800_000_000


def cause(**changes):
    return gate(
        Conditions(**{"now": NOW, "settings": PromoterSettings(), "control": Control(), "box": Box(), **changes})
    ).cause


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, None),
        ({"stop_file": "stop"}, "stop-file"),
        ({"control": Control(paused=True)}, "paused"),
        ({"control": Control(workers=0)}, "no-workers"),
        ({"control": Control(failures_in_a_row=3)}, None),
        ({"control": Control(failures_in_a_row=4)}, "failures"),
        ({"box": Box("RED")}, "box-red"),
        ({"purse": Purse(PromoterSettings(), spent=50)}, "day-budget"),
        ({"purse": Purse(PromoterSettings(), spent=40, reserved=10), "running": 1}, "budget-reserved"),
        ({"running": 2}, "full"),
        ({"running": 2, "control": Control(workers=3)}, None),
        ({"backlog": 10}, "backlog"),
        ({"backlog": 10, "opens_a_pr": False}, None),
        ({"box": Box("YELLOW")}, None),
        ({"box": Box("YELLOW"), "running": 1}, "box-yellow"),
        ({"box": Box("YELLOW", free_slots=0)}, "box-yellow"),
        ({"launching": 1}, "ramp"),
        ({"launching": 1, "box": Box(free_slots=2)}, None),
        ({"last_launch_at": NOW - 4}, "ramp"),
    ],
)
def test_names_what_stops_a_launch(conditions, expected):
    assert cause(**conditions) == expected


def after(kind, standing=None, started_at=NOW - 60, **outcome):
    return agents.after_run(standing or AgentStanding("claude"), Outcome(kind, **outcome), started_at, NOW)


def test_a_limit_pauses_to_its_reset_and_then_one_worker_tries():
    limited = after("usage_limit", resets_at=NOW + 500)
    assert agents.obstacle(limited, [], 0.8, NOW + 499).until == NOW + 500
    assert agents.obstacle(limited, [], 0.8, NOW + 500) is None
    assert agents.obstacle(limited, [5], 0.8, NOW + 505).cause == "trial"


def test_a_limit_with_no_end_is_called_a_guess():
    assert "guess" in after("usage_limit").reason


def test_a_run_from_before_the_limit_does_not_lift_it():
    limited = after("usage_limit", resets_at=NOW + 500)
    assert after("done", limited).trouble == "usage_limit"
    assert after("done", limited, started_at=NOW + 500).trouble is None


def test_launches_stop_at_the_share_of_the_allowance_until_it_resets():
    nearly = after("done", windows=(Window(0.2, NOW + 100), Window(0.85, NOW + 900)))
    assert agents.obstacle(nearly, [], 0.8, NOW).until == NOW + 900
    assert agents.obstacle(nearly, [], 0.8, NOW + 900) is None


def test_the_next_agent_takes_over():
    soon, late = (agents.obstacle(after("usage_limit", resets_at=NOW + n), [], 0.8, NOW) for n in (10, 99))
    assert agents.choose([("claude", late), ("codex", None)]) == "codex"
    assert agents.choose([("claude", late), ("codex", soon)]).until == NOW + 10
