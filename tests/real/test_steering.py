"""Steering and plans with the real agent programs, against the stand-in model."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from squid_bot.api.operator import Operator
from tests.real.test_agents import configure, dummy_accounts, sandbox, up
from tests.support.fleet import files_on, runs
from tests.support.model_stand_in import BRIEF
from tests.support.real_agents import PROGRAMS, requests_in
from tests.support.waiting import eventually

__all__ = ["dummy_accounts", "sandbox"]
pytestmark = [pytest.mark.usefixtures("sandbox"), pytest.mark.parametrize("agent", PROGRAMS)]

NOTE = "Paint it in blue"
ONLY_CHECKS = "review = 'checks'"
# Left alone, it would outlast the test.
HANGS_ONCE = """if [ -f new.txt ]; then echo second >> new.txt
else echo first > new.txt; touch "$SQUID_BOT_OUTBOX/halfway"; sleep 3000; fi"""
WRITES = {
    "claude": ("Write", {"file_path": "stray.txt", "content": "x"}),
    "codex": ("exec_command", {"cmd": "echo x > stray.txt", "login": False}),
    "gemini": ("write_file", {"file_path": "stray.txt", "content": "x"}),
    "opencode": ("bash", {"command": "echo x > stray.txt", "description": "Write"}),
}


@contextmanager
def fleet_until_idle(repo, tmp_path, ready, **script):
    """The block runs once `ready` holds."""
    with ThreadPoolExecutor() as pool:
        fleet = pool.submit(up, repo, tmp_path, **script)
        eventually(lambda: fleet.done() or ready())
        yield
        fleet.result()


def endings(repo):
    return [(run.outcome, run.detail)[: 1 + (run.outcome not in ("interrupted", "done"))] for run in runs(repo)]


def test_a_run_is_stopped_and_goes_on_with_its_files_its_conversation_and_the_note(repo, tmp_path, agent):
    configure(repo, agent, promoter=ONLY_CHECKS)
    halfway = repo.project().paths.runs / "1/outbox/halfway"
    with fleet_until_idle(repo, tmp_path, halfway.exists, command=HANGS_ONCE):
        repo.squid("pause")  # so that it cannot go on by way of the gate
        repo.squid("steer", 1, NOTE)

    assert endings(repo) == [("interrupted",), ("done",)]
    stopped, continued = runs(repo)
    asked = [it["conversation"] for it in requests_in(tmp_path) if it["at"] > continued.started_at]
    earlier, _, latest = asked[0].partition(NOTE)
    assert (BRIEF in earlier, "sleep 3000" in earlier, BRIEF in latest) == (True, True, True)
    assert (repo.subjects()[0], repo.show("new.txt")) == ("Greet (#2)", "first\nsecond")
    assert continued.budget_usd == pytest.approx(stopped.budget_usd - stopped.usd)
    assert stopped.usd + continued.usd < 0.1  # three replies in all, none of them counted twice
    assert stopped.usd > 0 or agent == "opencode"  # which counts a reply only once its tools have ended


@pytest.mark.parametrize("moment", ["as it is launched", "as it starts", "while the model thinks"])
def test_a_note_before_the_first_reply_costs_no_failed_run_and_no_budget(repo, tmp_path, agent, moment):
    configure(repo, agent, promoter=ONLY_CHECKS)
    project = repo.project()
    ready = {
        "as it is launched": project.store.runs.all,
        "as it starts": (project.paths.runs / "1/output.log").exists,
        "while the model thinks": lambda: requests_in(tmp_path),
    }[moment]
    with fleet_until_idle(repo, tmp_path, ready, command="echo blue > new.txt", awaits=NOTE):
        project.store.controls.pause()
        Operator(project).steering.steer(1, NOTE)  # a new process might take longer to start than the agent

    assert endings(repo) == [("interrupted",), ("done",)]
    stopped, continued = runs(repo)
    assert (stopped.usd, continued.budget_usd) == (0, stopped.budget_usd)
    assert repo.show("new.txt") == "blue"


def test_a_plan_comes_in_the_reply_of_a_run_that_can_change_nothing(repo, tmp_path, agent):
    configure(repo, agent, promoter=ONLY_CHECKS)
    repo.squid("issue", "label", 1, "squid:plan")
    plan = json.dumps({"parts": [{"title": "Say hello", "body": "In a new file."}]}, indent=2)
    reply = f"One part will do.\n\n```json\n{plan}\n```"

    output, requests = up(repo, tmp_path, command="echo hi > new.txt", plan=reply, plan_calls=[WRITES[agent]])

    assert [(run.task.kind, run.outcome) for run in runs(repo)] == [("plan", "done"), ("edit", "done")], output
    assert any("stray.txt" in request["conversation"] for request in requests)
    assert (repo.subjects()[0], files_on(repo) & {"new.txt", "stray.txt"}) == ("Say hello (#3)", {"new.txt"})
    assert repo.json("issue", "show", 1)["state"] == "closed"
