"""The typed commands that need git or the forge."""

import pytest

from squid_bot.api.operator import Operator
from squid_bot.api.steering import SteeringActions
from squid_bot.clock import HOUR
from squid_bot.errors import ServiceError
from squid_bot.phone.channel import Channel
from squid_bot.phone.letters import LetterQueue
from squid_bot.store.merges import Proposal
from tests.phone.conftest import Phone
from tests.support.fleet import files_on, settle

COMMS = '[comms]\nserver = "http://127.0.0.1:1"'


class Killed(BaseException):
    pass


@pytest.fixture
def phone(repo, monkeypatch):
    """Beside a fleet that really works."""
    monkeypatch.setenv("SQUID_BOT_NTFY_TOKEN", "tk_box")
    monkeypatch.setenv("SQUID_BOT_NTFY_BUTTON_TOKEN", "tk_button")
    repo.configure(more=COMMS)
    return Phone(repo.project())


def notes(phone):
    return [request.text for request in phone.store.requests.all()]


def titles_of_issues(phone):
    return [issue.title for issue in phone.project.forge.issues()]


def test_a_note_keeps_its_case_its_lines_and_its_last_mark(repo, phone):
    repo.queue("true")
    assert "joins its brief" in phone.type(" Steer #1: Use UTC,\n  not $TZ!").message
    phone.type("steer 1 .gitignore needs it too.")
    assert notes(phone) == ["Use UTC,\n  not $TZ!", ".gitignore needs it too."]


def test_a_stale_or_misshapen_command_changes_nothing_and_says_why(repo, phone):
    repo.queue("true")
    assert "sent 2 h ago" in phone.type("steer 1 Use UTC", age=2 * HOUR).message
    assert "sent 2 h ago" in phone.type("undo 1 yes", age=2 * HOUR).message
    for typed in ("steer 1", "steer 12", "steer 1 :", "steer it", "undo 1 yesterday", "undo 1 yes?", "accept", "why ٣"):
        assert phone.type(typed).message.startswith(f"send that as `{typed.split()[0]} "), typed
    for typed in ("steer 99 Use UTC", "why 99", "diff 99", "undo 99", "accept 99", "decline 99"):
        reply = phone.type(typed)
        assert (reply.title, "99" in reply.message) == ("Nothing was changed", True)
    assert notes(phone) == []


def test_recap_why_and_diff_tell_of_a_merge_without_its_code(repo, phone):
    repo.git("config", "--global", "diff.noprefix", "true")
    repo.queue(r"mkdir d; echo hush > 'd/naïve one.txt'; printf '\0' > blob.bin; sed -i 1d notes.txt", "Greet")
    assert phone.type("diff 1").title == "#1: no change"
    settle(repo)

    recap, why, diff = map(phone.type, ("Recap.", "why 1?", "diff 1"))
    assert (recap.title.startswith("Merged 1."), "#1 Greet (PR #2, 3 files" in recap.message) == (True, True)
    assert (why.title, why.message.startswith("merged: "), "So far: 1 run" in why.message) == ("#1 Greet", True, True)
    assert (diff.title, diff.message) == ("#1: 3 files, +1 -1", "blob.bin\nd/naïve one.txt\nnotes.txt")


def test_an_undo_goes_ahead_only_as_it_was_shown(repo, phone):
    repo.queue("echo new > new.txt; sed -i 1s/one/1/ notes.txt")
    settle(repo)
    assert phone.type("undo 1 yes").title == "Undo #1?"
    repo.commit({"notes.txt": "1\ntwo\nthree\nfour\n"}, "Count on")
    again = phone.type("undo 1 yes")
    assert (again.title, "Count on" in again.message, titles_of_issues(phone)) == ("Undo #1?", True, [])

    assert "Queued as #3" in phone.type("Undo 1 yes: It broke CSV").message
    settle(repo)
    assert ("new.txt" in files_on(repo), repo.json("lesson", "list")) == (False, ["“Edit” was undone: It broke CSV"])
    assert "already undone" in phone.type("undo 1").message


def test_an_undo_that_was_shown_long_ago_is_shown_again(repo, phone, clock):
    repo.queue("echo new > new.txt")
    settle(repo)
    phone = Phone(repo.project(clock))
    assert "“undo 1 yes: a reason”" in phone.type("undo 1").message
    clock.sleep(2 * HOUR)
    assert (phone.type("undo 1 yes").title, titles_of_issues(phone)) == ("Undo #1?", [])


def test_proposals_are_accepted_and_declined(phone):
    for number, text in enumerate(("Mend the parser", "Rewrite it all"), 1):
        phone.store.proposals.put(Proposal(number, text, 7, 0))
    assert (phone.type("accept 1").message, phone.type("decline 2").title) == ("Queued as #1.", "Proposal 2 declined")
    assert (titles_of_issues(phone), phone.store.proposals.on("open")) == (["Mend the parser"], [])


@pytest.mark.parametrize("typed", ["steer 3 Use UTC", "accept 1", "undo 1 yes"])
def test_a_kill_just_before_the_reply_neither_loses_nor_repeats_it(repo, phone, monkeypatch, typed):
    repo.queue("echo new > new.txt")
    settle(repo)
    repo.queue("true")
    phone.store.proposals.put(Proposal(1, "Mend the parser", 1, 0))
    phone.type("undo 1")
    message = phone.deliver("commands", typed)

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(LetterQueue, "post", die)
        with pytest.raises(Killed):
            phone.channel.desks[0].errands.run()
    restarted = Channel({"app": Operator(repo.project())})
    restarted.receive("squid-commands", message)
    restarted.desks[0].errands.run()
    restarted.desks[0].errands.run()

    assert len(restarted.desks[0].outbox.waiting()) == 1
    assert len(notes(phone)) + len(titles_of_issues(phone)) == 2  # issue 3, and the command's one effect


def test_the_forge_is_asked_outside_any_transaction_and_its_fault_holds_nothing_up(repo, phone, monkeypatch):
    repo.queue("true")

    def unreachable(*_):
        repo.squid("pause")  # which could not write while this process held the store
        raise ServiceError("the forge is down")

    monkeypatch.setattr(SteeringActions, "diff", unreachable)
    for typed in ("diff 1", "steer 1 Use UTC"):
        phone.deliver("commands", typed)
    failed, steered = phone.read()
    assert (failed.message, steered.title) == ("the forge is down\nSend it again.", "#1 steered")
