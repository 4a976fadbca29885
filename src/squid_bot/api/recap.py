"""What happened lately: each merge with its evidence, what waits for the owner, and the bill."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from squid_bot.api.views import Bill, EndedView, Event, MergeView, OpenQuestion, Recap
from squid_bot.errors import SquidError
from squid_bot.fleet.repository import Repository
from squid_bot.git.objects import Size
from squid_bot.store.merges import Merge
from squid_bot.store.scorecard import RUN_ENDED
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.text import counted, first_lines, one_line


def recap(repository: Repository, since: float, with_sizes: bool = True) -> Recap:
    """Sizes come from git, which may have to fetch. All the rest is in the store."""
    store = repository.store
    merges = sorted(store.merged_or_undone(since), key=lambda merge: merge.at)
    merged = [_view_of(repository, merge, with_sizes) for merge in merges if merge.issue and merge.at >= since]
    merged.sort(key=lambda view: not view.look)
    undone = [_as_undone(store, it) for it in merges if it.undone_at and it.undone_at >= since]
    questions = list(map(OpenQuestion.of, store.questions.open()))
    bill = _bill_of(store.ledger.of_kind(RUN_ENDED, since))
    headline = _headline(merged, len(questions), bill)
    return Recap(
        since, headline, merged, questions, store.proposals.on("open"), _dropped(store, since), undone, bill.usd, bill
    )


def bill_of_issue(store: Store, issue: int) -> Bill:
    """With its parts."""
    return _bill_of(_runs_of(store, issue))


def _runs_of(store: Store, issue: int) -> Iterator[Event]:
    yield from store.ledger.about(issue, RUN_ENDED)
    for link in store.parentage.on(str(issue)):
        yield from _runs_of(store, link.issue)


def _bill_of(ended_runs: Iterable[Event]) -> Bill:
    runs = [event.data for event in ended_runs]
    known = [run["usd"] for run in runs if run["usd"] is not None]
    return Bill(len(runs), round(sum(known), 4), len(runs) - len(known), any(run["estimated"] for run in runs))


def headline_of_all(recaps: list[Recap], with_questions: bool = True) -> str:
    bills = [recap.bill for recap in recaps]
    runs, usd, unknown = (sum(getattr(it, name) for it in bills) for name in ("runs", "usd", "runs_of_unknown_cost"))
    bill = Bill(runs, usd, unknown, any(it.is_estimated for it in bills))
    merged = [view for recap in recaps for view in recap.merged]
    return _headline(merged, sum(len(recap.questions) for recap in recaps) if with_questions else 0, bill)


def _headline(merged: list[MergeView], questions: int, bill: Bill) -> str:
    cost = f" for {bill}" if bill.usd or bill.runs_of_unknown_cost else ""
    looks = sum(bool(view.look) for view in merged)
    parts = [f"Merged {len(merged) or 'nothing'}{cost}.", f"Look at {looks}." if looks else ""]
    return " ".join(filter(None, [*parts, f"Answer {questions}." if questions else ""]))


def _view_of(repository: Repository, merge: Merge, with_its_size: bool) -> MergeView:
    receipt = repository.store.receipts.get(merge.pr)
    size = _size_of(repository, merge) if with_its_size else None
    verdict = receipt.verdict if receipt else "unproven"
    reasons_to_look: list[str] = [] if verdict == "proven" else [verdict]
    if merge.doubt:
        reasons_to_look.append(f"its reviewer's doubt: {merge.doubt}")
    return MergeView(
        issue=merge.issue,
        pr=merge.pr,
        title=merge.title,
        commit=merge.commit,
        at=merge.at,
        verdict=verdict,
        evidence=receipt.summary if receipt else "unproven: it was not measured",
        usd=receipt.usd if receipt else None,
        files=len(size.paths) if size else None,
        added=size.added if size else None,
        removed=size.removed if size else None,
        look="" if merge.undone_at else "; ".join(reasons_to_look),
    )


def _as_undone(store: Store, merge: Merge) -> EndedView:
    later = (it for it in store.merges.on(str(merge.issue)) if merge.issue and it.pr > merge.pr)
    redone = next((f", and since redone as PR #{it.pr}" for it in later if not it.undone_at), "")
    because = f": {merge.undone_because}" if merge.undone_because else ""
    return EndedView(merge.issue, merge.pr, merge.title, merge.undone_how + redone + because)


def _size_of(repository: Repository, merge: Merge) -> Size | None:
    with suppress(SquidError):  # a recap is still of use while the forge is down
        return repository.clone.size_of_change(repository.promoter.history.before(merge), merge.commit)
    return None


def _dropped(store: Store, since: float) -> list[EndedView]:
    numbers = dict.fromkeys(event.number for event in store.ledger.of_kind("issue-dropped", since))
    items = (store.items.get(number) for number in numbers if number)
    return [EndedView(it.issue, it.pr, it.title, it.reason) for it in items if it and it.state == IssueState.DROPPED]


def in_words(recap: Recap, most_of_each: int | None = None) -> list[tuple[str, list[str]]]:
    """Each section's heading and lines, for a terminal or a phone."""
    undone = {it.pr for it in recap.undone}
    sections = {
        "Worth a look": [merge_in_words(view) for view in recap.merged if view.look],
        "Waiting for you": [f"Question {it.id}: {one_line(it.question, 160)}" for it in recap.questions],
        "Merged": [merge_in_words(view) for view in recap.merged if not view.look and view.pr not in undone],
        "Undone": [f"{_name_of(it)} {one_line(it.title, 60)}: {one_line(it.reason, 160)}" for it in recap.undone],
        "Dropped": [f"{_name_of(it)} {one_line(it.title, 60)}: {one_line(it.reason, 160)}" for it in recap.dropped],
        "Proposed": [f"Proposal {it.id}, from #{it.noticed_on}: {it.text}" for it in recap.proposals],
    }
    return [(heading, first_lines(lines, most_of_each or len(lines))) for heading, lines in sections.items() if lines]


def _name_of(ended: EndedView) -> str:
    return f"#{ended.issue}" if ended.issue else f"PR #{ended.pr}"


def merge_in_words(view: MergeView) -> str:
    size = f"{counted(view.files, 'file')}, +{view.added} -{view.removed}" if view.files is not None else ""
    cost = "cost unknown" if view.usd is None else (f"${view.usd:.2f}" if view.usd else "")
    facts = ", ".join(filter(None, [f"PR #{view.pr}", size, cost]))
    doubt = view.look.removeprefix(view.verdict).removeprefix("; ")
    lines = [f"#{view.issue} {one_line(view.title, 80)} ({facts})", one_line(view.evidence, 200), doubt]
    return "\n  ".join(filter(None, lines))
