"""An issue's turn: observe, decide, apply. It is the sole writer of the issue's record and runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.agents.lessons import LessonInbox
from squid_bot.agents.runner import Runner
from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.results import TreeResults
from squid_bot.clock import Clock
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.evidence.protection import Protection
from squid_bot.forge.model import Reading, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.outlook import Outlook
from squid_bot.promoter import decisions
from squid_bot.promoter.brief import Briefs
from squid_bot.promoter.debrief import Debrief
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.items import Intake, Items
from squid_bot.promoter.observer import IssueObserver
from squid_bot.promoter.policy import IssueFacts, decide
from squid_bot.promoter.publisher import Lessons, Publisher
from squid_bot.promoter.queue import in_order, may_launch
from squid_bot.promoter.receipts import Receipts
from squid_bot.promoter.runs import Runs
from squid_bot.store.launching import Permit
from squid_bot.store.questions import DROP
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord

WATCH_SECONDS = 30  # for what rings no bell, such as an adopted run being killed


class Promoter:
    def __init__(
        self,
        config: Config,
        paths: StatePaths,
        forge: Forge,
        store: Store,
        clone: Clone,
        runner: Runner,
        jobs: CheckJobs,
        results: TreeResults,
        box_is_red: Callable[[], bool],
        clock: Clock,
    ) -> None:
        self._settings = settings = config.promoter
        self._forge = forge
        self._store = store
        self._box_is_red = box_is_red
        self._clock = clock
        self._history = history = EditHistory(clone, store, forge)
        self.lessons = Lessons(settings, forge, clone, LessonInbox(paths.lessons))
        self._intake = Intake(config, forge, store, history, clock)
        self._receipts = receipts = Receipts(config, paths, forge, store, clone, jobs, results)
        self._observer = IssueObserver(config, forge, store, history, Protection(config, clone), receipts, clock)
        self._items = Items(settings, forge, store, receipts, clock)
        briefs = Briefs(config, forge, store, clone, self.lessons.inbox)
        debrief = Debrief(config, store, history, self.lessons, paths.handoffs, clock)
        publisher = Publisher(config.pull_request, forge, store, clone)
        self._runs = Runs(
            settings, paths, forge, store, runner, self._items, history, briefs, debrief, publisher, clock
        )

    def queue(self) -> list[IssueRecord]:
        """The live issues as their turns would find them now. It writes nothing."""
        issues = {issue.number: issue for issue in self._forge.issues(self._settings.tiers)}
        stored = {item.issue: item for item in self._store.items.on(LIVE)}
        new = issues.keys() - self._store.items.keys(LIVE)
        return in_order(filter(None, (self._intake.record_of(number, issues) for number in (*stored, *new))))

    def follow(self, number: int, reading: Reading) -> Outlook:
        item = self._take_in(number, reading)
        if item is None:
            return Outlook()
        outlook = self._decide_and_apply(item, reading, reading.snapshot)
        if item.state == IssueState.ASKING and item.run is None:
            self._take_in(number, reading)  # one that was freed of a dependency may have others
        return outlook

    def watch_without_the_forge(self, number: int) -> Outlook:
        """A run is watched, and its work saved and its cost booked, even in an outage."""
        item = self._store.items.get(number)
        if item is None or item.state != IssueState.RUNNING:
            return Outlook(tentative=True)
        match self._runs.state_of(item):
            case "running":
                self._runs.watch(item, self._box_is_red())
            case "ended":
                self._runs.take_in(item)
        return Outlook(True, self._clock.now() + WATCH_SECONDS, tentative=True)

    def launch(self, number: int, permits: Mapping[int, Permit]) -> Outlook | None:
        """`permits` has each issue that may launch, and loses one whose turn is too slow."""
        item, permit = self._store.items.get(number), permits.get(number)
        if item is None or permit is None or not may_launch(item, self._clock.now()):
            return None
        self._runs.launch(item, permit, is_permitted=lambda: number in permits)
        return Outlook(True, self._clock.now() + WATCH_SECONDS)

    def _take_in(self, number: int, reading: Reading) -> IssueRecord | None:
        stored, item = self._store.items.get(number), self._intake.record_of(number, reading.issues)
        if item and not (stored and stored.live):
            return self._items.move(item, "queued", f"queued: {item.title}")
        return self._store.items.put(item) if item and item != stored else item

    def _decide_and_apply(self, item: IssueRecord, reading: Reading, snapshot: Snapshot | None) -> Outlook:
        facts = self._observer.see(item, reading.issues.get(item.issue), snapshot, self._runs.state_of(item))
        decision = decide(facts, self._settings)
        if isinstance(decision, decisions.Stay | decisions.WatchRun) and facts.item != item:
            self._store.items.put(facts.item)
        if isinstance(decision, decisions.Measure) and facts.plan and facts.pr:
            if not self._receipts.measure(facts.plan, facts.pr):
                self._store.items.put(replace(facts.item, reason=decision.reason))
                return Outlook(True, self._clock.now() + WATCH_SECONDS)
            _, receipt = self._receipts.look_up(facts.item, facts.pr, facts.plan.base)
            facts = with_changes(facts, receipt=receipt, item=replace(facts.item, reason=f"PR #{item.pr} is open"))
            self._store.items.put(facts.item)
            decision = decide(facts, self._settings)
        elif not isinstance(decision, decisions.Stay):
            self._receipts.stop(item)
        if isinstance(decision, decisions.Stay):  # a launch that failed is not cured by waiting for the next permit
            return Outlook(decision.until is not None, decision.until, tentative=item.state == IssueState.QUEUED)
        self._apply(decision, facts, reading.snapshot)
        after = self._store.items.get(item.issue)
        if isinstance(decision, decisions.Collect) and after and after.state == IssueState.IN_PR:
            return self._decide_and_apply(after, reading, None)  # so that the next reading finds it approved
        return Outlook(True, self._clock.now() + WATCH_SECONDS)

    def _apply(self, decision: decisions.Decision, facts: IssueFacts, snapshot: Snapshot) -> None:
        item = facts.item
        match decision:
            case decisions.StartRun():
                self._runs.start(item)
            case decisions.WatchRun():
                self._runs.watch(item, self._box_is_red())
            case decisions.StopRun():
                self._runs.stop(item)
            case decisions.Collect():
                self._runs.collect(item)
            case decisions.AwaitChecks(reason):
                self._items.await_checks(item, "watching", f"PR #{item.pr} {reason}")
            case decisions.Queue():
                self._items.queue(item, decision)
            case decisions.Ask():
                self._items.ask(item, decision)
            case decisions.Approve(reason, by):
                self._items.approve(item, reason, by, facts.pr)
            case decisions.TakeInMain(reason):
                self._runs.take_in_main(item, reason)
            case decisions.ApplyAnswer(question):
                self._items.apply_answer(item, question)
            case decisions.Drop():
                self._drop(decision, facts)
            case decisions.Finish():
                self._finish(decision, facts, snapshot)

    def _drop(self, decision: decisions.Drop, facts: IssueFacts) -> None:
        item, question = facts.item, facts.question
        self._runs.abandon(item)
        self._items.give_up_pull_request(item, close=not decision.handed_over)
        self._items.take_labels_off(item, decision.unqueue)
        self.lessons.settle(item)
        self._items.end(
            item, IssueState.DROPPED, decision.reason, question if question and question.answer == DROP else None
        )

    def _finish(self, decision: decisions.Finish, facts: IssueFacts, snapshot: Snapshot) -> None:
        item, pr = facts.item, facts.pr
        # To delete a branch would close the pull requests that are aimed at it.
        if pr and all(other.base != pr.branch for other in snapshot.pull_requests):
            self._history.delete_branch(pr)
        self._runs.abandon(item)
        self._receipts.refresh(item, pr)
        if facts.issue:
            self._items.mark_as_done(facts.issue, decision.undone)
        self.lessons.settle(item)
        self._items.end(item, IssueState.MERGED, decision.reason + ", and reverted since" * decision.undone)
