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
from squid_bot.promoter.aftermath import Aftermath
from squid_bot.promoter.brief import Briefs
from squid_bot.promoter.debrief import ABANDONED, Debrief
from squid_bot.promoter.endings import Endings
from squid_bot.promoter.handover import Handover
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.intake import Intake
from squid_bot.promoter.items import Items
from squid_bot.promoter.observer import IssueObserver
from squid_bot.promoter.own_issues import OwnIssues
from squid_bot.promoter.parts import Parts
from squid_bot.promoter.policy import IssueFacts, decide
from squid_bot.promoter.publisher import Lessons, Publisher
from squid_bot.promoter.queue import in_order, may_launch
from squid_bot.promoter.receipts import Receipts
from squid_bot.promoter.runs import Runs
from squid_bot.promoter.steering import Steering
from squid_bot.promoter.undoing import Undoing
from squid_bot.store.launching import Permit
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord

WATCH_SECONDS = 30  # for what rings no bell, such as an adopted run being killed
STOP_AGAIN_SECONDS = 1  # a job that is only just starting cannot be told to stop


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
        self.history = history = EditHistory(clone, store, forge)
        self.lessons = Lessons(settings, forge, clone, LessonInbox(paths.lessons))
        self._intake = Intake(config, forge, store, history, clock)
        self._receipts = receipts = Receipts(config, paths, forge, store, clone, jobs, results)
        self._observer = IssueObserver(config, forge, store, history, Protection(config, clone), receipts, clock)
        self._items = items = Items(settings, forge, store, receipts, history, clock)
        briefs = Briefs(config, paths, store, clone, forge.runs_checks_here)
        debrief = Debrief(config, store, history, self.lessons, paths.handoffs, clock)
        publisher = Publisher(config.pull_request, forge, store, clone)
        self._runs = Runs(settings, paths, forge, store, runner, items, history, briefs, debrief, publisher, clock)
        self.own_issues = own_issues = OwnIssues(forge, store, paths.root / "own-issues.lock")
        self._steering = Steering(forge, store)
        self._handover = Handover(store, clone, history, publisher, items)
        self._parts = Parts(settings, forge, store, own_issues, items)
        self.undoing = Undoing(
            settings, forge, store, clone, history, own_issues, publisher, self.lessons, items, clock
        )
        self._endings = Endings(
            forge, store, history, items, self._runs, receipts, self._parts, self.undoing, self.lessons, clock
        )
        self.aftermath = Aftermath(settings, forge, store, clone, history, own_issues, clock)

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
        item = self._steering.hear(item, item, None) if item else None
        if item is None or permit is None or not may_launch(item, self._clock.now()):
            return None
        self._runs.launch(item, permit, is_permitted=lambda: number in permits)
        return Outlook(True, self._clock.now() + WATCH_SECONDS)

    def _take_in(self, number: int, reading: Reading) -> IssueRecord | None:
        stored, item = self._store.items.get(number), self._intake.record_of(number, reading.issues)
        if item is None:
            return None
        if not (stored and stored.live):
            stored = item = self._items.move(item, "queued", f"queued: {item.title}")
        return self._steering.hear(stored, item, reading.issues.get(number))

    def _decide_and_apply(self, item: IssueRecord, reading: Reading, snapshot: Snapshot | None) -> Outlook:
        facts = self._observer.see(item, reading.issues.get(item.issue), snapshot, self._runs.state_of(item))
        if item.parts:
            facts = with_changes(facts, parts=self._parts.facts(item, reading.issues))
        decision = decide(facts, self._settings)
        if isinstance(decision, decisions.Stay) and item.state == IssueState.SPLIT and item.unlabelled_at is None:
            facts = with_changes(facts, item=replace(facts.item, reason=f"it {decision.reason}"))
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
        if after and _may_go_straight_on(decision, facts, after):
            return self._decide_and_apply(after, reading, None)
        is_stopping = isinstance(decision, decisions.StopRun)
        return Outlook(True, self._clock.now() + (STOP_AGAIN_SECONDS if is_stopping else WATCH_SECONDS))

    def _apply(self, decision: decisions.Decision, facts: IssueFacts, snapshot: Snapshot) -> None:
        item = facts.item
        match decision:
            case decisions.StartRun():
                self._runs.start(item)
            case decisions.WatchRun():
                self._runs.watch(item, self._box_is_red())
            case decisions.StopRun(reason, is_an_interruption):
                self._runs.stop(item, reason if is_an_interruption else ABANDONED, is_an_interruption)
            case decisions.Collect():
                self._runs.collect(item)
            case decisions.Steer(note):
                self._steering.tell(item, note)
            case decisions.Drop():
                self._endings.drop(decision, facts)
            case decisions.Finish():
                self._endings.finish(decision, facts, snapshot)
            case _:
                self._apply_between_runs(decision, facts)

    def _apply_between_runs(self, decision: decisions.Decision, facts: IssueFacts) -> None:
        item = facts.item
        match decision:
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
            case decisions.ApplyAnswer(question) if item.is_split:
                self._parts.apply_answer(item, question, facts.parts.lost)
            case decisions.ApplyAnswer(question):
                self._items.apply_answer(item, question)
            case decisions.HandOver(request):
                self._handover.carry_out(item, request)
            case decisions.MakeParts():
                self._parts.make(item)
            case decisions.AwaitParts(reason):
                self._items.await_parts(item, reason)
            case decisions.Revert():
                self.undoing.revert(item)


def _may_go_straight_on(decision: decisions.Decision, facts: IssueFacts, after: IssueRecord) -> bool:
    """Without another reading: to approve a new pull request, to hand work over, or to stop a steered run."""
    if isinstance(decision, decisions.Collect | decisions.Revert):
        return after.state == IssueState.IN_PR or (facts.request is not None and after.state != IssueState.RUNNING)
    return isinstance(decision, decisions.Steer)
