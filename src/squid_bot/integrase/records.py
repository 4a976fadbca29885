"""The end of a pull request's record: it leaves the queue, and in time is forgotten."""

from msgspec.structs import replace

from squid_bot.clock import DAY, Clock
from squid_bot.errors import NotFound
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.deadlines import Deadlines
from squid_bot.integrase.policy import is_labelled
from squid_bot.store.pulls import PullRecord
from squid_bot.store.states import PullState
from squid_bot.store.store import LIVE, Store

KEEP_RECORDS = 30 * DAY
KEEP_LEDGER = 400 * DAY  # reports look back a year at most


class PullRecords:
    def __init__(self, forge: Forge, store: Store, deadlines: Deadlines, clock: Clock) -> None:
        self._forge = forge
        self._store = store
        self._deadlines = deadlines
        self._clock = clock

    def retire(self, record: PullRecord) -> bool:
        """For a pull request that a reading no longer holds. Whether it merged."""
        try:
            pr = self._forge.pull_request(record.number)
        except NotFound:
            pr = None
        if pr and pr.state == "open":
            if is_labelled(pr) or pr.checks.unreadable:  # it slipped between two pages
                return False
            if pr.enqueued and record.was_enqueued:
                self._forge.dequeue(pr.number)
        self._close(record, pr)
        return pr is not None and pr.state == "merged"

    def after_merge_call(self, number: int) -> bool:
        """Whether it merged. An error does not mean that it did not, nor does the lack of one mean that it did."""
        pr, record = self._forge.pull_request(number), self._store.pulls.get(number)
        if record and pr.state == "merged":
            self._close(record, pr)
        elif record and pr.enqueued:
            self._store.pulls.put(replace(record, was_enqueued=True))
        return pr.state == "merged"

    def forget_denials(self) -> None:
        """A new process may have a better token."""
        for record in self._store.pulls.on(LIVE):
            if record.refused and record.refused.of_token:
                self._store.pulls.put(replace(record, refused=None))

    def prune(self) -> None:
        now = self._clock.now()
        with self._store.transaction():
            for record in self._store.pulls.all():
                if not record.live and record.since < now - KEEP_RECORDS:
                    self._store.pulls.delete(record.number)
                    if record.state == PullState.MERGED:  # any other may have been added again since
                        self._store.dependencies.delete(record.number)
                        self._store.withheld.delete(record.number)
            self._store.questions.prune(before=now - KEEP_RECORDS)
            self._store.ledger.prune(before=now - KEEP_LEDGER)

    def _close(self, record: PullRecord, pr: PullRequest | None) -> None:
        number = record.number
        state = PullState.MERGED if pr and pr.state == "merged" else PullState.CLOSED
        is_on_main = pr is not None and pr.base == self._forge.base_branch
        with self._store.transaction():
            self._store.pulls.put(
                replace(record, state=state, reason="", since=self._clock.now(), digest=None, report="")
            )
            self._deadlines.withdraw(number, "the pull request left the queue")
            if pr is None or state == PullState.CLOSED:
                self._store.ledger.add("left", number, f"PR #{number} left the queue unmerged")
                return
            commit = pr.merge_commit or pr.head
            if is_on_main:
                main = self._store.main.get()
                self._store.main.put(replace(main, unverified_merges=(*main.unverified_merges, commit)))
            message = f"PR #{number} merged into {pr.base} as {commit[:8]}: {pr.title}"
            self._store.ledger.add("merged", number, message, commit=commit, head=pr.head)
