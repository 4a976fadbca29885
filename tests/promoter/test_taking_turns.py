"""Issues that meet in one file: which launches, which is resolved, and what that costs."""

import pytest
from msgspec.structs import replace

from squid_bot.clock import HOUR
from squid_bot.promoter.queue import taking_turns
from squid_bot.store.pulls import PullRecord
from squid_bot.store.right_of_way import TURN_SECONDS, merges_held_back
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.work import IssueRecord, Task
from tests.support.fleet import runs, settle, tick
from tests.support.waiting import eventually

NOW = 100 * HOUR
RESOLVER = """
[agents.script]
command = '''if [ $SQUID_BOT_TASK = resolve ]; then sed -i '/^[<=>|]\\{7\\}/d' notes.txt
else eval "$(sed -n 's/^RUN //p')"; fi'''
"""
UNRELATED = IssueRecord(9, "Reword the README", "", 1, 0)


def running(text, files=()):
    return IssueRecord(1, "Edit", text, 1, 0, state=IssueState.RUNNING, run=1, files=files)


def queued(text, tier=1):
    return IssueRecord(2, "Edit", text, tier, 0)


def in_pr(issue, **fields):
    return IssueRecord(
        issue, "Edit", "", 1, 0, state=IssueState.IN_PR, run=issue, pr=issue + 10, seen_head="head", **fields
    )


def in_conflict(issue):
    waiting = {"state": IssueState.QUEUED, "task": Task("resolve"), "not_before": NOW}
    return replace(in_pr(issue, files=("a.py",), contested=("a.py",)), **waiting)


@pytest.mark.parametrize(
    ("in_hand", "text", "shared"),
    [
        (running("Fix src/app/dates.py"), "dates.py mishandles leap years", "dates.py"),
        (running("Fix it", files=("src/dates.py",)), "See ./src/dates.py, line 3", "src/dates.py"),
        (running("parse_date is slow"), "Call `parse_date` less", "parse_date"),
        (running("parseDate is slow"), "parseDate() throws", "parseDate"),
        (running("Fix src/dates.py"), "Fix tests/updates.py", None),
        (running("See https://example.com/a.html"), "See https://example.com/a.html", None),
        (running("The parser is slow, e.g. on Linux"), "The parser fails, e.g. on Linux", None),
    ],
)
def test_an_issue_that_names_what_is_being_edited_lets_other_work_go_first(in_hand, text, shared):
    reason = f"it takes turns with #1 on {shared}, so other work goes first"
    assert taking_turns([in_hand, queued(text), UNRELATED], {}, NOW) == ({2: reason} if shared else {})


def test_it_is_not_put_off_for_nothing_nor_for_less_urgent_work():
    assert taking_turns([running("dates.py"), queued("dates.py")], {}, NOW) == {}
    assert taking_turns([running("dates.py"), queued("dates.py", tier=0), UNRELATED], {}, NOW) == {}


def test_a_conflict_is_resolved_once_those_ahead_of_it_have_merged():
    ahead, waiting = in_pr(1, files=("a.py",)), in_conflict(2)
    assert taking_turns([ahead, waiting], {}, NOW) == {2: "its conflict in a.py is resolved once PR #11 has merged"}
    assert taking_turns([replace(ahead, files=("b.py",)), waiting], {}, NOW) == {}
    assert taking_turns([ahead, waiting], {}, NOW + TURN_SECONDS) == {}
    for state in (PullState.HELD, PullState.NEEDS_FIX):
        assert taking_turns([ahead, waiting], {11: PullRecord(11, "Edit", "head", NOW, state)}, NOW) == {}


def test_of_two_conflicts_in_one_file_one_is_resolved_at_a_time():
    assert taking_turns([in_conflict(1), in_conflict(2)], {}, NOW, launching={1}).keys() == {2}


def test_nothing_merges_into_a_file_whose_conflict_has_been_taken_in_hand():
    resolving = replace(in_conflict(2), state=IssueState.RUNNING, claimed_at=NOW)
    items = [in_pr(1, files=("a.py",)), resolving, in_pr(3, files=("b.py",))]
    assert merges_held_back(items, {}, NOW).keys() == {11}
    assert merges_held_back(items, {}, NOW + TURN_SECONDS) == {}


def test_each_edit_of_a_hot_file_is_resolved_at_most_once_and_spends_no_fix_budget(repo):
    repo.configure(agents=RESOLVER, promoter="max_workers = 5\nmax_fix_runs = 0")
    for number in range(5):
        repo.queue(f"echo line {number} >> $(echo notes).txt")  # the issues do not name it
    output = settle(repo)
    assert set(repo.show("notes.txt").splitlines()) >= {f"line {number}" for number in range(5)}, output
    resolved = [run.issue for run in runs(repo) if run.task.kind == "resolve"]
    assert resolved
    assert len(resolved) == len(set(resolved)), output


def test_why_says_with_whom_an_issue_takes_turns(repo):
    repo.configure(promoter="max_workers = 2")
    for body in ("Reword notes.txt", "Shorten notes.txt", "Add one thing", "Add another"):
        repo.queue("sleep 600", body=body)
    project = repo.project()
    eventually(lambda: (tick(project), len(runs(repo)) == 2)[1])
    assert sorted(run.issue for run in runs(repo)) == [1, 3]
    assert "it takes turns with #1 on notes.txt" in repo.squid("why", 2)
