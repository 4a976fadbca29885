"""Why one issue or pull request is not moving, and what happens next."""

from msgspec.structs import replace

from squid_bot.api.recap import bill_of_issue
from squid_bot.api.status import StatusQueries
from squid_bot.api.views import Bill, Entry, Explanation, OpenQuestion
from squid_bot.clock import local_time
from squid_bot.errors import NotFound
from squid_bot.fleet.loop_locks import PROMOTER
from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.store.pulls import PullRecord
from squid_bot.store.states import IssueState, PullState, WaitsFor
from squid_bot.store.work import IssueRecord

_OPEN_ENDED = (PullState.UNAPPROVED, PullState.UNREVIEWED)
_NEXT_FOR_ITEM = {
    IssueState.QUEUED: "an agent starts on it when nothing holds it back",
    IssueState.RUNNING: "when the run ends, its edit is committed and checked; `squid-bot logs {number}` shows the run",
    IssueState.IN_PR: "the pull request is screened",
    IssueState.ASKING: "it waits for your answer",
    IssueState.SPLIT: "it closes when its parts have merged",
    IssueState.TAKEN: "nothing, until you run `squid-bot give {number}`",
    IssueState.MERGED: "nothing; `squid-bot undo {number}` would take it back",
    IssueState.UNDONE: "nothing, unless you run `squid-bot issue retry {number}`",
    IssueState.DROPPED: "nothing, unless you run `squid-bot issue retry {number}`",
}


def explain(repository: Repository, status: StatusQueries, number: int) -> Explanation:
    queue, gate = status.issues()
    live = next((item for item in queue if number in (item.issue, item.pr)), None)
    item = live or _as_main_has_it(repository, status, repository.store.item_for(number))
    entries = status.entries([item] if item and not live else queue, gate)
    issue = next((entry for entry in entries if item and entry.number == item.issue), None)
    record = next((it for it in status.pulls() if it.number == (item.pr if item else number)), None)
    numbers = tuple({number, *filter(None, (item.pr, item.issue) if item else ())})
    questions = [OpenQuestion.of(it) for it in repository.store.questions.open() if it.number in numbers]
    if record and (item is None or item.state == IssueState.IN_PR):
        subject = status.entry_of(record)
        next_up = _next_for_pr(record, repository.clock.now(), fleets=item is not None)
    elif item and issue:
        subject, next_up = issue, _next_for_item(item, is_asked=bool(questions))
    else:
        subject, next_up = _outsider(repository, status, number)
    if trouble := next((it for it in status.troubles() if it.number in numbers), None):
        next_up = str(trouble)
    elif (live or record) and not status.running() and not _waits_for_you(repository, item, questions):
        next_up = f"start `{'squid-bot up' if item else 'integrase-bot run'}`; then {next_up}"
    return Explanation(
        number=number,
        title=subject.title,
        state=subject.state,
        reason=subject.reason,
        next=next_up,
        issue=issue,
        pr=status.entry_of(record) if record else None,
        digest=(record.report if record else "") or _failure_to_fix(live),
        questions=questions,
        events=repository.store.ledger.latest(8, about=numbers),
        bill=bill_of_issue(repository.store, item.issue) if item else Bill(),
    )


def _as_main_has_it(repository: Repository, status: StatusQueries, item: IssueRecord | None) -> IssueRecord | None:
    """While the fleet runs, it notices a revert itself."""
    merge = repository.store.merges.get(item.pr or 0) if item and item.state == IssueState.MERGED else None
    if item is None or merge is None or PROMOTER in status.running():
        return item
    history = repository.promoter.history
    is_undone = history.is_undone(merge, history.main())
    return replace(item, state=IssueState.UNDONE, reason="it was taken back by hand") if is_undone else item


def _waits_for_you(repository: Repository, item: IssueRecord | None, questions: list[OpenQuestion]) -> bool:
    """So that to start the fleet would change nothing."""
    if item is None or repository.store.requests.of(item.issue):
        return False
    return item.state == IssueState.TAKEN or (item.state == IssueState.ASKING and bool(questions))


def _next_for_item(item: IssueRecord, is_asked: bool) -> str:
    if item.state == IssueState.MERGED and item.role == "undo":  # which cannot itself be undone
        return "nothing"
    if item.state == IssueState.ASKING and not is_asked:
        return "your answer is acted on"
    return _NEXT_FOR_ITEM[item.state].format(number=item.issue)


def _failure_to_fix(item: IssueRecord | None) -> str:
    """An edit that fails its own tests is sent back before any check has run on its pull request."""
    return item.task.report if item and item.state != IssueState.IN_PR else ""


def _next_for_pr(record: PullRecord, now: float, fleets: bool) -> str:
    if record.state.waits_for == WaitsFor.AGENT:
        return "an agent gets the digest and fixes it" if fleets else "it is judged again after the next push"
    if record.patience is None:
        return "it moves on once that changes" if record.state in _OPEN_ENDED else "its next turn does that"
    deadline = max(record.since + record.patience, record.snoozed_until)
    if deadline <= now:
        return "it moves on once that changes, or you answer"
    return f"it moves on once that changes; if it has not by {local_time(deadline)}, you are asked"


def _outsider(repository: Repository, status: StatusQueries, number: int) -> tuple[Entry, str]:
    """Something that the fleet has not been given, or has done with."""
    if repository.is_hosted and not status.costs_requests:
        if record := repository.store.pulls.get(number):
            return Entry(number, record.title, record.state, f"it is {record.state}"), "nothing"
        reason = "the fleet's last reading has no queued issue or labelled pull request of this number"
        ways_in = f"`squid-bot issue retry {number}` or `squid-bot pr label {number} {labels.MERGE}`"
        return Entry(number, "", "unqueued", reason), f"nothing, unless you run {ways_in}"
    repository.forge.state_of(number)  # an unknown number ends here
    try:
        pr = repository.forge.pull_request(number)
    except NotFound:
        issue = repository.forge.issue(number)
        reason = f"it is assigned to {issue.assignees[0]}" if issue.assignees else "it has no label that queues it"
        entry, way_in = Entry(number, issue.title, issue.state, reason), f"squid-bot issue retry {number}"
    else:
        entry = Entry(number, pr.title, pr.state, f"it has no {labels.PREFIX} label")
        way_in = f"squid-bot pr label {number} {labels.MERGE}"
    if entry.state != "open":
        return Entry(number, entry.title, entry.state, f"it is {entry.state}"), "nothing"
    return entry, f"nothing, unless you run `{way_in}`"
