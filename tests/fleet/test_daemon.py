"""How the daemon lives with faults, on a fake clock."""

import errno
from contextlib import suppress

import pytest

from squid_bot.clock import HOUR
from squid_bot.errors import NoRoom, ServiceError
from squid_bot.fleet.daemon import Daemon
from squid_bot.outlook import Outlook


class Scripted:
    """A loop that does one thing so many times, and is then idle."""

    name = "scripted"

    def __init__(self, action, times):
        self.action, self.left = action, times

    def tick(self):
        if self.left:
            self.left -= 1
            self.action()
        return Outlook()


@pytest.fixture
def project(repo, clock):
    repo.configure(checks="")
    return repo.project(clock)


def test_faults_do_not_slow_a_fleet_that_still_gets_things_done(project, clock):
    def merge_and_fail():
        project.store.ledger.add("merged", 1, "merged")
        raise ServiceError("502")

    began = clock.now()
    Daemon(project, [Scripted(merge_and_fail, 10)], print).run(until_idle=True)
    assert clock.now() - began < 15


def test_an_outage_that_was_noted_is_not_asked_about_again(project, clock):
    questions, states = project.store.questions, []

    def fail():
        for question in questions.open():
            questions.answer(question.id, "ok")
        states.append(questions.get(1) and questions.get(1).state)
        daemon.stopping = len(states) == 6
        clock.sleep(HOUR)
        raise ServiceError("502")

    daemon = Daemon(project, [Scripted(fail, 6)], print)
    daemon.run()
    assert (states[-1], questions.get(2)) == ("applied", None)


def test_a_fault_that_the_ledger_has_no_room_for_is_shown_once(project):
    project.store.database.execute("PRAGMA max_page_count = 1")
    shown = []

    def fill_to_the_last_byte():
        with suppress(NoRoom):
            while True:
                project.store.ledger.add("note", None, "word " * 100)
        raise ServiceError("fault " * 100)

    Daemon(project, [Scripted(fill_to_the_last_byte, 3)], shown.append).run(until_idle=True)
    assert [event.kind for event in shown].count("fault") == 1


def test_output_to_a_full_disk_does_not_end_it(project):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    loop = Scripted(lambda: project.store.ledger.add("merged", 1, "merged"), 2)
    Daemon(project, [loop], no_room).run(until_idle=True)
    assert loop.left == 0
