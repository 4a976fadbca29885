"""Alerts, the hook and the digest."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.errors import Refused
from squid_bot.phone.ntfy import MESSAGE_BYTES
from squid_bot.phone.programs import output_of
from squid_bot.store.launching import AgentStanding, Gate
from squid_bot.store.merges import Proposal
from squid_bot.store.pulls import MainRecord
from squid_bot.store.questions import DROP
from squid_bot.store.work import IssueRecord

STARVED = "Work is queued, and nothing runs"


def test_one_fault_makes_one_alert_until_it_has_healed(phone, connect):
    def after(health, seconds):
        phone.store.main.put(MainRecord(health))
        return phone.titles() + phone.titles(after=seconds)

    assert after("red", DAY) == ["Main is red"]
    assert connect().titles() == []
    assert after("unknown", HOUR) + after("red", HOUR) + after("green", MINUTE) + after("red", HOUR) == []
    assert after("green", HOUR) + after("red", 0) == ["Main is red"]


def test_a_logged_out_agent_is_one_alert_although_the_queue_starves(phone):
    phone.store.agents.put(AgentStanding("codex", "logged_out", "codex cannot use its account"))
    phone.store.gate.put(Gate("logged-out", starved_since=phone.clock.now()))
    assert phone.titles() + phone.titles(after=DAY) == ["codex is logged out"]


def test_only_a_long_usage_limit_is_an_alert(phone):
    for name, minutes in (("claude", 40), ("codex", 300)):
        phone.store.agents.put(AgentStanding(name, "usage_limit", until=phone.clock.now() + minutes * MINUTE))
    assert phone.titles() + phone.titles(after=2 * HOUR) == ["codex is at its usage limit"]


def test_a_streak_of_failures_is_an_alert(phone):
    told = []
    for _ in range(5):
        phone.store.controls.count_run(failed=True)
        told.append(phone.titles())
    assert told == [[], [], [], ["4 runs in a row have failed"], []]


def test_a_full_disk_is_an_alert(repo, phone):
    config = repo.path / "squid-bot.toml"
    config.write_text(config.read_text().replace("disk_free_red = 0", "disk_free_red = 101\ndisk_free_red_gb = 1e9"))
    assert type(phone)(repo.project(phone.clock)).titles() == ["A disk is almost full"]


def test_work_queued_with_nothing_running_is_an_alert_unless_the_owner_paused(phone):
    phone.store.gate.put(Gate("paused", starved_since=phone.clock.now()))
    assert phone.titles(after=HOUR) == []
    phone.store.gate.put(Gate("box-red", "the box is RED", starved_since=phone.clock.now()))
    assert [phone.titles(after=29 * MINUTE), phone.titles(after=MINUTE)] == [[], [STARVED]]


def test_a_backlog_behind_a_red_main_is_no_second_alert(phone):
    phone.store.main.put(MainRecord("red"))
    phone.store.gate.put(Gate("backlog", starved_since=phone.clock.now()))
    assert phone.titles() + phone.titles(after=HOUR) == ["Main is red"]


def test_a_fleet_that_died_with_work_in_hand_is_an_alert(connect):
    phone = connect(is_launching=lambda: False)
    phone.store.items.put(IssueRecord(1, "Work", "", 0, 0))
    assert [phone.titles(), phone.titles(after=30 * MINUTE)] == [[], [STARVED]]


def test_the_hook_gets_alerts_and_questions_as_json_once_it_works_and_never_a_secret(repo, connect):
    phone = connect("hook = 'test -f mended && env > env.txt && cat >> told.jsonl'")
    phone.store.main.put(MainRecord("red"))
    phone.store.questions.ask("promoter:1", "Drop $(touch pwned)?", (DROP,))
    asked, _ = phone.read()
    phone.type("status")
    phone.channel.desks[0].send_to_hook()
    assert "hook failed: exit 1" in phone.store.ledger.latest(1)[0].message

    repo.write({"mended": ""})
    for _ in range(2):
        phone.clock.sleep(MINUTE)
        phone.channel.desks[0].send_to_hook()
    told = (repo.path / "told.jsonl").read_text()
    assert [(alert["kind"], alert["title"]) for alert in map(json.loads, told.splitlines())] == [
        ("question", "Question 1: Drop $(touch pwned)?"),
        ("main-red", "Main is red"),
    ]
    assert asked.buttons[0].body not in told
    assert "tk_" not in (repo.path / "env.txt").read_text()


def test_a_command_that_hangs_is_ended(tmp_path):
    with pytest.raises(Refused, match="took over"):
        output_of("sleep 600", tmp_path, timeout=0.01)


def test_the_digest_comes_once_a_day_at_the_owners_time_across_a_change_of_the_clocks(connect):
    zone = ZoneInfo("America/New_York")
    phone = connect('digest_at = "7:30"\ntimezone = "America/New_York"')
    phone.clock.instant = datetime(2027, 3, 12, 12, tzinfo=zone).timestamp()
    times = []
    for _ in range(3 * 48):
        phone.channel.desks[0].digests.send_if_due()
        if len(phone.channel.desks[0].outbox.waiting()) > len(times):
            times.append(f"{datetime.fromtimestamp(phone.clock.now(), zone):%d %H:%M}")
        phone.clock.sleep(30 * MINUTE)
    assert times == ["13 07:30", "14 07:30", "15 07:30"]


def test_the_digest_gives_each_figure_with_its_change(repo, connect):
    phone = connect("[comms.counters]\nTODOs = 'cat count'\nwords = 'echo nan'\nmissing = ['no-such-program']")
    digests, store = phone.channel.desks[0].digests, phone.store
    repo.write({"count": "\ufeff 1200\r\n"})
    digests.send(digests.compose())
    repo.write({"count": "counting\n1190\n"})
    store.ledger.add("issue-merged", 1, "done")
    run = {"outcome": "done", "seconds": 60, "estimated": False}
    store.ledger.add("run-ended", 1, "ended", usd=1.5, level="full", **run)
    store.ledger.add("run-ended", 2, "ended", usd=None, level="none", **run)
    store.timesheet.book(phone.clock.now(), phone.clock.now() + 2 * HOUR, 1, 1, "usage-limit")
    store.questions.ask("promoter:2", "Drop it?", (DROP,))
    phone.clock.sleep(DAY)

    assert digests.compose().text().splitlines() == [
        "Merged nothing for at least $1.50. Answer 1.",
        "",
        "Waiting for you",
        "• Question 1: Drop it?",
        "",
        "In the last 24 h:",
        "Merges: 1 (+1); 1 unproven",
        "Spend in USD: 1.5 (+1.5); 1 run of unknown cost",
        "Runs: 2 (+2); 2 done",
        "Runs whose agent claims to have checked: 1 (+1); 1 full",
        "Open questions: 1 (+1); 1. Drop it?",
        "Idle worker-hours: 2 (+2); 2.0 usage limit",
        "TODOs: 1,190 (-10)",
        "words: unknown; it printed 'nan', not a number",
        "missing: unknown; no-such-program: No such file or directory",
    ]


@pytest.mark.parametrize(("words", "counters"), [("plain " * 30, 1), ("🦑" * 200, 1), ('"' * 200, 1), ("🦑" * 200, 60)])
def test_a_long_digest_loses_entries_of_its_lists_and_keeps_its_end(connect, words, counters):
    failing = "".join(f"broken{n} = ['no-such-program-{'x' * 60}']\n" for n in range(counters))
    phone = connect(f"[comms.counters]\n{failing}last = 'echo 7'")
    for number in range(1, 200):
        phone.store.questions.ask(f"promoter:{number}", words, (DROP,))
        phone.store.proposals.put(Proposal(number, words, 1, 0))
    phone.channel.desks[0].digests.send(phone.channel.desks[0].digests.compose())

    (letter,) = (envelope.letter for envelope in phone.channel.desks[0].outbox.waiting())
    assert letter.title == "Merged nothing. Answer 199. (my project)"
    assert letter.message.startswith("Merged nothing. Answer 199.\n\nWaiting for you\n• Question 1: ")
    assert ("Proposal 1," in letter.message, " more\n" in letter.message) == (True, True)
    assert (letter.message.endswith("\nlast: 7"), len(letter.message.encode()) <= MESSAGE_BYTES) == (True, True)
