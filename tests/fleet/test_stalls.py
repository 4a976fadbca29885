"""When work waits and nothing runs, the owner hears why."""

import pytest

from squid_bot.clock import HOUR
from squid_bot.fleet.gate import Box
from tests.support.fleet import only_question, settle, tick
from tests.support.waiting import eventually


@pytest.fixture
def project(repo, clock):
    repo.configure()
    repo.queue("true")
    return repo.project(clock)


@pytest.mark.parametrize("cause", ["stop file", "YELLOW"])
def test_an_hour_awake_with_nothing_launched_is_a_question(repo, project, clock, cause):
    if cause == "YELLOW":
        project.box_for_launching = lambda: Box("YELLOW", "all heavy slots held", free_slots=0)
    else:
        project.paths.stop_file.touch()
    tick(project, "promoter")
    clock.suspend(8 * HOUR)
    tick(project, "promoter")
    assert project.store.questions.open() == []

    clock.sleep(HOUR)
    tick(project, "promoter")
    assert cause in only_question(repo).context


def test_what_keeps_the_box_loaded_is_named(repo, project, clock, monkeypatch):
    monkeypatch.setattr("squid_bot.box.processes.busiest", lambda _: [("find", 1.0, "find", False)])
    monkeypatch.setattr("squid_bot.box.sensors.Sensors._pressure", lambda _, of, *__: 101 if of == "cpu" else 0)
    for _ in range(2):
        tick(project, "promoter")
        clock.sleep(HOUR)
    assert "(busiest: find)" in only_question(repo).context


def test_a_dependency_that_can_never_be_met_is_named(repo):
    repo.configure()
    repo.queue("true", body="Depends on #1 and #99")
    settle(repo)
    assert only_question(repo).context == "#1: depends on itself, #99 (which does not exist)"


def test_a_command_that_crashed_is_not_just_said_to_have_changed_nothing(repo):
    repo.configure()
    repo.queue("echo boom >&2; exit 7")
    settle(repo)
    assert only_question(repo).context == "script changed nothing (exit 7: boom)"


def test_with_the_fleet_stopped_a_finished_run_is_not_shown_as_working(repo, project):
    tick(project, "promoter")
    eventually(lambda: project.runner.state(project.store.runs.get(1)) == "ended")
    status = repo.json("status")
    assert (status["workers"], status["queue"][0]["reason"].startswith("its run has ended")) == ([], True)
