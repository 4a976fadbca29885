"""What the owner types."""

from squid_bot.clock import DAY, HOUR
from squid_bot.store.launching import Gate
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import DROP
from squid_bot.store.work import IssueRecord


def test_switches_act_at_once_in_any_case_and_with_stray_spaces_or_a_full_stop(phone):
    assert phone.type("  Pause. ").title == "Paused"
    assert (phone.store.controls.get().paused, bool(phone.project.bell.last_ring())) == (True, True)
    assert phone.type("RESUME\n").message == "Launches go on."
    assert phone.type("Workers\u00a0 3 .").title == "Workers: 3"
    assert (phone.store.controls.get().paused, phone.store.controls.get().workers) == (False, 3)


def test_a_bad_number_of_workers_is_refused_with_the_reason(phone):
    for count in ("-1", "two", "1.5", "1001", "٣"):
        assert phone.type(f"workers {count}").message.startswith("workers must be")
    assert phone.store.controls.get().workers is None


def test_anything_else_gets_the_help(phone):
    for text in ("hello", "", "pause everything", "workers", "$(id)", "9" * 40 + " retry"):
        assert phone.type(text).title == "Commands"
    assert not phone.store.controls.get().paused


def test_status_and_owner_tell_what_is_stored(phone):
    phone.store.items.put(IssueRecord(1, "Mend the parser", "", 0, 0, state="running"))
    phone.store.items.put(IssueRecord(2, "Later", "", 0, 0))
    phone.store.pulls.put(PullRecord(3, "Held", "abc", 0, state="held"))
    phone.store.gate.put(Gate("day-budget", "the day's $50 is spent", phone.clock.now() + 3 * HOUR, paused=True))
    phone.store.questions.ask("promoter:4", "Drop it?", (DROP,))
    (asked,) = phone.read()

    assert phone.type("status").message.splitlines() == [
        "Launches wait for 3 h: the day's $50 is spent",
        "Running: 1 of 2",
        "• #1 Mend the parser",
        "Queued: 1",
        "PRs: 1 held",
        "Main: unknown",
        "Questions for you: 1",
    ]
    phone.deliver("commands", "owner")
    again, summary = phone.read()
    assert (again.buttons, summary.message) == (asked.buttons, "Question 1: Drop it?\n1 PR on hold: #3")
    assert phone.type("resume").message == "But the day's $50 is spent."


def test_no_old_pause_runs_again_when_the_server_replays_its_whole_cache(phone):
    cache = [phone.deliver("commands", "pause")]
    phone.clock.sleep(2 * DAY)
    cache.append(phone.deliver("commands", "pause"))
    phone.type("resume")
    for message in cache:
        phone.channel.receive("squid-commands", message)
    assert (phone.store.controls.get().paused, phone.read()) == (False, [])


def test_a_switch_sent_long_ago_is_refused_but_an_answer_still_counts(phone):
    phone.store.questions.ask("promoter:4", "Drop it?", (DROP,))
    phone.read()
    assert "sent 9 h ago" in phone.type("pause", age=9 * HOUR).message
    phone.type("1 drop", age=9 * HOUR)
    assert (phone.store.controls.get().paused, phone.store.questions.open()) == (False, [])
