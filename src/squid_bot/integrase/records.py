"""Keeps a pull request's record. A wait past its deadline becomes one question, and what has left is forgotten."""

from msgspec.structs import replace

from squid_bot.clock import DAY, Clock, SleepMeter
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.decisions import Decision, NeedsFix, Wait
from squid_bot.integrase.policy import is_labelled
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import Choice, Question
from squid_bot.store.states import PullState
from squid_bot.store.store import LIVE, Store
from squid_bot.text import listing, one_line

TOPIC = "integrase:"
COMMON_TOPIC = f"{TOPIC}all:"
RETRY = Choice("retry", "Try again", "forget the attempts so far and try again")
KEEP_WAITING = Choice("wait", "Keep waiting", "change nothing, and ask again in a day")
HOLD = Choice("hold", "Hold it", f"set {labels.HOLD}, so that it is left alone")
RELEASE = Choice("release", "Release it", "lift the hold, so that it merges when green")

KEEP_RECORDS = 30 * DAY


class Deadlines:
    def __init__(self, forge: Forge, store: Store, clock: Clock) -> None:
        self._forge = forge
        self._store = store
        self._clock = clock
        self._overdue_causes: dict[str, str] = {}  # since the last look, each with a reason
        self._sleep = SleepMeter(clock)

    def discount_sleep(self) -> None:
        """Moves the start of each wait on by the time for which the machine has slept."""
        if slept := self._sleep.take():
            with self._store.transaction():
                for record in self._store.pulls.on(LIVE):
                    self._store.pulls.put(replace(record, since=min(record.since + slept, self._clock.now())))

    def follow(self, pr: PullRequest, decision: Decision) -> Outlook:
        """Asks if the decision is an overdue wait, and says when this pull request next needs a look."""
        record, now = self._store.pulls.get(pr.number), self._clock.now()
        if isinstance(decision, NeedsFix):
            decision = Wait(decision.state, decision.reason, decision.patience)
        if decision.state != PullState.UNREADABLE:  # which is no sign that it moved
            self.withdraw(pr.number, "the pull request moved on", unless=_topic(pr, decision))
        if not isinstance(decision, Wait) or record is None:
            return Outlook(True, now + self._forge.poll_seconds)
        if decision.patience is None:
            return Outlook(decision.moves_alone, decision.until)
        deadline = max(record.since + self._sleep.slept() + decision.patience, record.snoozed_until)
        if now < deadline:
            return Outlook(decision.moves_alone, min(deadline, decision.until or deadline))
        self._ask(pr, decision)
        return Outlook(wake_at=decision.until)

    def _ask(self, pr: PullRequest, wait: Wait) -> None:
        if wait.common_cause:
            self._overdue_causes.setdefault(wait.common_cause, wait.reason)
            return
        choices = (RELEASE, KEEP_WAITING) if wait.state == PullState.HELD else (RETRY, KEEP_WAITING, HOLD)
        question = f"PR #{pr.number} “{one_line(pr.title, 80)}” cannot move. What now?"
        self._store.questions.ask(_topic(pr, wait), question, choices, context=wait.reason, number=pr.number)

    def follow_common_causes(self) -> None:
        """After their turns: one question for each cause, however many pull requests it holds up."""
        records, overdue = self._store.pulls.on(LIVE), self._overdue_causes
        self._overdue_causes = {}
        for cause, reason in overdue.items():
            waiting = [record for record in records if record.common_cause == cause]
            if waiting and all(record.snoozed_until <= self._clock.now() for record in waiting):
                question = f"PR {listing(f'#{record.number}' for record in waiting)} cannot move. What now?"
                choices, first = (RETRY, KEEP_WAITING), waiting[0].number
                self._store.questions.ask(COMMON_TOPIC + cause, question, choices, context=reason, number=first)
        standing = {f"{COMMON_TOPIC}{record.common_cause}" for record in records}
        if all(record.state != PullState.UNREADABLE or record.common_cause for record in records):
            for topic in self._store.questions.live().keys() - standing:
                if topic.startswith(COMMON_TOPIC):
                    self._store.questions.withdraw(topic, "nothing waits for that any more")

    def withdraw(self, number: int, why: str, unless: str = "") -> None:
        for topic in self._store.questions.live():
            if topic.startswith(f"{TOPIC}{number}:") and topic != unless:
                self._store.questions.withdraw(topic, why)

    def apply_answers(self, prs: list[PullRequest], shared: bool) -> bool:
        """Whether there were any. An answer about an older head is left to be withdrawn, unless it is a hold."""
        answered = [q for topic, q in self._store.questions.live().items() if q.answer and topic.startswith(TOPIC)]
        subjects = [(question, [pr for pr in prs if self._is_about(question, pr)]) for question in answered]
        subjects = [pair for pair in subjects if pair[0].topic.startswith(COMMON_TOPIC) == shared]
        for question, about in subjects:
            if about:
                self._apply(question, about)
        return any(about for _, about in subjects)

    def _is_about(self, question: Question, pr: PullRequest) -> bool:
        record = self._store.pulls.get(pr.number)
        shares_cause = record is not None and question.topic == f"{COMMON_TOPIC}{record.common_cause}"
        head = "" if question.answer == HOLD else f"{pr.head}:"
        return shares_cause or question.topic.startswith(f"{TOPIC}{pr.number}:{head}")

    def _apply(self, question: Question, prs: list[PullRequest]) -> None:
        choice = question.answer or KEEP_WAITING
        if choice.key == HOLD.key:
            self._forge.add_label(prs[0].number, labels.HOLD)
        elif choice.key == RELEASE.key:
            self._forge.remove_label(prs[0].number, labels.HOLD)
            if prs[0].converted and prs[0].converted.at <= question.asked_at:
                self._forge.set_draft(prs[0].number, False)
        with self._store.transaction():
            for pr in prs:
                if record := self._store.pulls.get(pr.number):
                    snoozed = replace(record, snoozed_until=self._clock.now() + DAY)
                    self._store.pulls.put(self._afresh(record, pr) if choice.key == RETRY.key else snoozed)
            self._store.questions.mark_applied(
                question, f"PR {listing(f'#{pr.number}' for pr in prs)}: {choice.effect}"
            )

    def _afresh(self, record: PullRecord, pr: PullRequest) -> PullRecord:
        """Without its spent attempts and refusals."""
        forgiven = {run.id: run.attempt - 1 for run in pr.checks.runs}
        unspent = replace(record, reruns={}, retriggered_at=None, refused=None, was_enqueued=pr.enqueued)
        unspent = replace(unspent, dispatch_requested_at=None, dispatched=False, forgiven_reruns=forgiven)
        return replace(unspent, since=self._clock.now(), snoozed_until=0)


def _topic(pr: PullRequest, decision: Decision) -> str:
    return f"{TOPIC}{pr.number}:{pr.head}:{decision.state}"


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
