"""Why one issue or pull request is not moving, and what happens next."""

from msgspec import Struct

from squid_bot.clock import local_time
from squid_bot.errors import NotFound
from squid_bot.fleet.loop_locks import running_loops
from squid_bot.fleet.project import Project
from squid_bot.fleet.status import Entry, OpenQuestion, entry_of, unattended
from squid_bot.forge import labels
from squid_bot.integrase.decisions import Decision, NeedsFix, Wait
from squid_bot.store.ledger import Event
from squid_bot.triage.render import render

_NEXT_FOR_ITEM = {
    "queued": "an agent starts on it when nothing holds it back",
    "running": "when the run ends, its edit is committed and checked; `squid-bot logs {number}` shows the run",
    "in_pr": "the pull request is screened",
    "asking": "it waits for your answer",
    "merged": "nothing",
    "dropped": "nothing, unless you run `squid-bot issue retry {number}`",
}


class Explanation(Struct, frozen=True):
    number: int
    title: str
    state: str
    reason: str
    next: str
    issue: Entry | None
    pr: Entry | None
    digest: str
    questions: list[OpenQuestion]
    events: list[Event]


def explain(project: Project, number: int) -> Explanation:
    project.forge.state_of(number)  # an unknown number ends here
    up = running_loops(project.paths)
    queue = unattended(project) if "promoter" not in up else project.promoter.queue()
    live = next((item for item in queue if number in (item.issue, item.pr)), None)
    item = live or project.store.item_for(number)
    gate = project.store.gate.get() if "promoter" in up else project.promoter.gate(queue)
    issue = entry_of(item, gate, "promoter" in up, project.clock.now()) if item else None
    pr_number = item.pr if item else number
    planned = next((pair for pair in project.integrase.plan() if pair[0].number == pr_number), None)
    pr = Entry(planned[0].number, planned[0].title, planned[1].state, planned[1].reason) if planned else None
    if planned and pr and (issue is None or issue.state == "in_pr"):
        subject, next_up = pr, _next_for_pr(project, pr.number, planned[1], fleets=item is not None)
    elif issue:
        subject, next_up = issue, _NEXT_FOR_ITEM[issue.state].format(number=issue.number)
    else:
        subject, next_up = _outsider(project, number)
    program = "squid-bot up" if item else "integrase-bot run"
    numbers = tuple({number, *filter(None, (pr_number, item.issue if item else None))})
    return Explanation(
        number=number,
        title=subject.title,
        state=subject.state,
        reason=subject.reason,
        next=next_up if up or not (live or planned) else f"start `{program}`; then {next_up}",
        issue=issue,
        pr=pr,
        digest=render(planned[1].digest) if planned and isinstance(planned[1], NeedsFix) else "",
        questions=[
            OpenQuestion.of(question) for question in project.store.questions.open() if question.number in numbers
        ],
        events=project.store.ledger.latest(8, about=numbers),
    )


def _next_for_pr(project: Project, number: int, decision: Decision, fleets: bool) -> str:
    if isinstance(decision, NeedsFix):
        return "an agent gets the digest and fixes it" if fleets else "it is judged again after the next push"
    if not isinstance(decision, Wait):
        return "the next pass does that"
    record = project.store.pulls.get(number)
    if decision.patience is None or record is None or record.state != decision.state:
        return "it moves on once that changes"
    deadline = max(record.since + decision.patience, record.snoozed_until)
    if deadline <= project.clock.now():
        return "it moves on once that changes, or you answer"
    return f"it moves on once that changes; if it has not by {local_time(deadline)}, you are asked"


def _outsider(project: Project, number: int) -> tuple[Entry, str]:
    """Something that the fleet has not been given."""
    try:
        pr = project.forge.pull_request(number)
    except NotFound:
        issue = project.forge.issue(number)
        reason = f"it is assigned to {issue.assignees[0]}" if issue.assignees else "it has no label that queues it"
        entry, way_in = Entry(number, issue.title, issue.state, reason), f"squid-bot issue retry {number}"
    else:
        entry = Entry(number, pr.title, pr.state, f"it has no {labels.PREFIX} label")
        way_in = f"squid-bot pr label {number} {labels.MERGE}"
    if entry.state != "open":
        return Entry(number, entry.title, entry.state, f"it is {entry.state}"), "nothing"
    return entry, f"nothing, unless you run `{way_in}`"
