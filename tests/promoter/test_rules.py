"""The promoter's pure rules, as tables."""

import pytest
from msgspec.structs import replace

from squid_bot.clock import HOUR
from squid_bot.config.schema import PromoterSettings
from squid_bot.forge.model import CommitChecks, Issue, PullRequest
from squid_bot.git.clone import Fit, Merged
from squid_bot.promoter import decisions as to
from squid_bot.promoter.judging import Edit, judge
from squid_bot.promoter.policy import IssueFacts, decide
from squid_bot.promoter.questions import APPROVE, RETRY
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import DROP, Question
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.work import AgentQuestion, IssueRecord, Run, Start, Task

NOW, SETTINGS = 10 * HOUR, PromoterSettings()
QUEUED = IssueRecord(1, "Edit", "", 0, 0)
RUNNING = replace(QUEUED, state=IssueState.RUNNING, run=1)
IN_PR = replace(RUNNING, state=IssueState.IN_PR, pr=2, seen_head="head", head_seen_at=NOW)
ASKING = replace(IN_PR, state=IssueState.ASKING)
FIX_QUEUED = replace(IN_PR, state=IssueState.QUEUED, task=Task("fix", "{}"))
PR = PullRequest(2, "Edit", "main", "squid/issue-1", "head", CommitChecks("head"))
CLEAN, CONFLICTED = Merged("tree", ()), Merged("tree", ("a.txt",))


def verdict(state):
    return PullRecord(2, "Edit", "head", NOW, state)


def answered(choice):
    return Question(1, "promoter:1", "?", "", (APPROVE, RETRY, DROP), 1, 0, "answered", choice)


@pytest.mark.parametrize(
    ("record", "facts", "decision"),
    [
        (QUEUED, {}, to.Stay),
        (QUEUED, {"issue": None}, to.Drop),
        (QUEUED, {"issue": Issue(1, "Edit", assignees=("someone",))}, to.Drop),
        (replace(QUEUED, undone=(9,)), {}, to.Ask),
        (RUNNING, {"run_state": "unstarted"}, to.StartRun),
        (RUNNING, {"run_state": "running"}, to.WatchRun),
        (RUNNING, {"run_state": "ended"}, to.Collect),
        (RUNNING, {"run_state": "running", "issue": None}, to.StopRun),
        (replace(RUNNING, unlabelled_at=NOW - 5), {"run_state": "running", "issue": None}, to.WatchRun),
        (replace(RUNNING, unlabelled_at=NOW - 60), {"run_state": "running", "issue": None}, to.StopRun),
        (IN_PR, {"pr": replace(PR, state="merged"), "issue": None}, to.Finish),
        (IN_PR, {"pr": replace(PR, state="closed")}, to.Drop),
        (IN_PR, {"pr": replace(PR, state="closed"), "branch_deleted": True}, to.Ask),
        (IN_PR, {"pr": PR}, to.Approve),
        (IN_PR, {"pr": PR, "feedback": "Rename it"}, to.Queue),
        (IN_PR, {"pr": PR, "head_moved": True}, to.AwaitChecks),
        (IN_PR, {"pr": PR, "head_moved": True, "only_took_in_main": True}, to.Approve),
        (IN_PR, {"pr": PR, "review": "agent"}, to.Stay),
        (IN_PR, {"pr": PR, "review": "agent", "verdict": verdict(PullState.UNREVIEWED)}, to.Queue),
        (IN_PR, {"pr": PR, "protected": ("AGENTS.md",), "verdict": verdict(PullState.UNREVIEWED)}, to.Ask),
        (IN_PR, {"pr": PR, "verdict": verdict(PullState.NEEDS_FIX)}, to.Queue),
        (replace(IN_PR, fix_runs=(NOW,) * 4), {"pr": PR, "verdict": verdict(PullState.NEEDS_FIX)}, to.Ask),
        (IN_PR, {"pr": PR, "fit": Fit(CLEAN, dropped="gone")}, to.TakeInMain),
        (IN_PR, {"pr": PR, "fit": Fit(CONFLICTED, dropped="gone")}, to.Queue),
        (IN_PR, {"pr": replace(PR, mergeable=False), "fit": Fit(CLEAN, behind=True)}, to.TakeInMain),
        (ASKING, {"pr": PR, "question": answered(APPROVE)}, to.ApplyAnswer),
        (ASKING, {"pr": PR, "question": answered(APPROVE), "head_moved": True}, to.AwaitChecks),
        (ASKING, {"pr": PR, "question": answered(RETRY), "head_moved": True}, to.ApplyAnswer),
        (ASKING, {"pr": PR, "question": answered(DROP), "head_moved": True}, to.Drop),
        (replace(ASKING, task=Task("fix", "{}")), {"pr": PR, "verdict": verdict(PullState.CHECKING)}, to.AwaitChecks),
        (replace(ASKING, task=Task("fix", "{}")), {"pr": PR, "verdict": verdict(PullState.UNREADABLE)}, to.Stay),
        (FIX_QUEUED, {"pr": PR, "verdict": verdict(PullState.NEEDS_FIX)}, to.Stay),
        (FIX_QUEUED, {"pr": PR, "verdict": verdict(PullState.SCREENING)}, to.AwaitChecks),
        (FIX_QUEUED, {"pr": PR, "verdict": verdict(PullState.WAITING_ON_MAIN)}, to.AwaitChecks),
    ],
)
def test_what_happens_next_to_an_issue(record, facts, decision):
    assert type(decide(IssueFacts(record, NOW, **{"issue": Issue(1, "Edit"), **facts}), SETTINGS)) is decision


DONE = Run(1, 1, Task(), "script", Start("head", "before", ("head",), "head"), 0, outcome="done")
REVIEW = replace(DONE, task=Task("review"))
CHANGED, UNCHANGED, MARKED = Edit("after", (), True), Edit("before", (), False), Edit("after", ("a.txt",), True)


@pytest.mark.parametrize(
    ("run", "edit", "setbacks", "decision", "builds_on_it"),
    [
        (DONE, CHANGED, 0, to.Publish, False),
        (DONE, UNCHANGED, 0, to.Ask, False),
        (DONE, MARKED, 0, to.Ask, False),
        (replace(DONE, start=replace(DONE.start, conflicts=("a.txt",))), MARKED, 0, to.Queue, False),
        (replace(DONE, question=AgentQuestion("Which?")), CHANGED, 0, to.Ask, True),
        (replace(DONE, objections=("a key",)), CHANGED, 0, to.Queue, True),
        (replace(DONE, objections=("a key",), task=Task(objections=("a key",))), CHANGED, 0, to.Ask, True),
        (replace(DONE, outcome="killed"), CHANGED, 1, to.Queue, True),
        (replace(DONE, outcome="killed"), CHANGED, 2, to.Ask, True),
        (replace(DONE, outcome="timed_out"), CHANGED, 0, to.Ask, True),
        (replace(DONE, outcome="usage_limit"), CHANGED, 9, to.Queue, True),
        (replace(DONE, outcome="failed", spoiled=True), CHANGED, 0, to.Queue, False),
        (replace(DONE, outcome="failed", spoiled=True), CHANGED, 1, to.Ask, False),
        (replace(REVIEW, message="VERDICT: approve"), UNCHANGED, 0, to.Reviewed, False),
        (replace(REVIEW, message="VERDICT: revise"), UNCHANGED, 0, to.Queue, False),
        (replace(REVIEW, message="VERDICT: ask"), UNCHANGED, 0, to.Ask, False),
        (replace(REVIEW, message="VERDICT: approve\nVERDICT: revise"), UNCHANGED, 2, to.Ask, False),
    ],
)
def test_what_becomes_of_an_ended_run(run, edit, setbacks, decision, builds_on_it):
    found = judge(replace(RUNNING, setbacks=setbacks), run, edit, SETTINGS, NOW)
    assert (type(found), bool(getattr(found, "task", Task()).continues)) == (decision, builds_on_it)
