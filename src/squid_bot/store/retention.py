"""How long the store keeps what is over. Receipts stay for good, and so does a short record of each issue."""

from msgspec.structs import replace

from squid_bot.clock import DAY
from squid_bot.store.states import IssueState
from squid_bot.store.store import ENDED, Store
from squid_bot.store.work import IssueRecord, Run, Task

KEEP_QUESTIONS = 30 * DAY
KEEP_RUNS = 90 * DAY  # after their issue has ended. What they cost is in the ledger
KEEP_HISTORY = 400 * DAY  # reports look back a year at most


def forget_old_history(store: Store, now: float) -> None:
    store.questions.prune(before=now - KEEP_QUESTIONS)
    store.ledger.prune(before=now - KEEP_HISTORY)
    store.timesheet.prune(before=now - KEEP_HISTORY)


def long_ended(store: Store, now: float) -> list[IssueRecord]:
    """Those whose runs are due to be forgotten."""
    return [item for item in store.items.on(ENDED) if item.run and (item.ended_at or now) < now - KEEP_RUNS]


def merged_runs(store: Store, item: IssueRecord) -> list[Run]:
    """Those that pushed to the pull request which merged. An issue may have had others before that."""
    runs = store.runs.on(str(item.issue)) if item.state == IssueState.MERGED else []
    pushed = [run for run in runs if run.commit and run.started_at >= item.queued_at]
    afresh = (run.id for run in pushed if run.task.kind in ("edit", "redo") or run.start.replaces)
    first = max(afresh, default=0)
    return [run for run in pushed if run.id >= first]


def forget_runs(store: Store, item: IssueRecord) -> int:
    """Returns how many. The issue keeps what `why` shows."""
    with store.transaction():
        if store.items.get(item.issue) != item:  # it has been queued again meanwhile
            return 0
        runs = store.runs.keys(str(item.issue))
        for run in runs:
            store.runs.delete(run)
        store.items.put(replace(item, run=None, task=Task(), body="", proposal="", files=(), contested=()))
    return len(runs)
