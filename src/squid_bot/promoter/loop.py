"""One tick of the promoter: follow each item, then launch what the gate allows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from squid_bot.agents.lessons import LessonInbox
from squid_bot.agents.runner import Runner
from squid_bot.clock import Clock
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.errors import ServiceError
from squid_bot.evidence.protection import Protection
from squid_bot.forge.model import Issue, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.outlook import Outlook
from squid_bot.promoter import decisions
from squid_bot.promoter.brief import Briefs
from squid_bot.promoter.debrief import Debrief
from squid_bot.promoter.faults import Faults
from squid_bot.promoter.gate import Box
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.intake import Intake
from squid_bot.promoter.items import Items
from squid_bot.promoter.launcher import Launcher
from squid_bot.promoter.lessons import Lessons
from squid_bot.promoter.observer import IssueObserver
from squid_bot.promoter.policy import DROP, IssueFacts, decide
from squid_bot.promoter.publisher import Publisher
from squid_bot.promoter.queue import in_order
from squid_bot.promoter.runs import Runs
from squid_bot.store.launching import Gate
from squid_bot.store.questions import Question
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord


class Promoter:
    name = "promoter"

    def __init__(
        self,
        config: Config,
        paths: StatePaths,
        forge: Forge,
        store: Store,
        clone: Clone,
        runner: Runner,
        read_box: Callable[[], Box],
        stop_files: Sequence[Path],
        clock: Clock,
    ) -> None:
        self._settings = settings = config.promoter
        self._forge = forge
        self._store = store
        self._read_box = read_box
        self._clock = clock
        history, inbox = EditHistory(clone, store, forge), LessonInbox(paths.lessons)
        self.lessons = Lessons(settings, forge, clone, inbox)
        self._intake = Intake(settings.tiers, forge, store, history)
        self._observer = IssueObserver(config, forge, store, history, Protection(config, clone), clock)
        self._items = Items(settings, forge, store, clock)
        self._launcher = Launcher(config, store, stop_files, clock)
        briefs = Briefs(settings, forge, store, clone, inbox)
        debrief = Debrief(config, store, history, self.lessons, paths.handoffs, clock)
        publisher = Publisher(config.pull_request, forge, store, clone)
        self._runs = Runs(
            settings, paths, forge, store, runner, self._items, history, briefs, debrief, publisher, clock
        )

    def queue(self) -> list[IssueRecord]:
        """The live items as a tick would find them now."""
        return in_order(self._intake.items(self._intake.labelled(), self._clock.now()))

    def gate(self, items: list[IssueRecord]) -> Gate:
        try:
            return self._launcher.preview(items, self._read_box())
        except ServiceError as outage:
            return Gate("offline", str(outage), paused=True)

    def tick(self) -> Outlook:
        faults = Faults(self._items, self._store)
        try:
            outlook = self._tick(self._read_box(), faults)
        except ServiceError as outage:
            self._launcher.report_outage(str(outage), outage.retry_at)
            raise
        if faults.outage:  # for the daemon, which comes back soon, and asks the owner if it lasts
            raise faults.outage
        return outlook

    def _tick(self, box: Box, faults: Faults) -> Outlook:
        issues = self._intake.labelled()
        if all(item.role != "lessons" for item in self._store.items.on(LIVE)):  # whose issue may have just closed
            with faults.outlasting_a_blip():
                self.lessons.propose_if_due(issues.values())
        items = self._take_in(issues)
        # Read after the issues: a merge closes its issue, and must not be mistaken for a person doing so.
        reading = self._forge.snapshot() if any(item.pr for item in items) else None
        outlooks = []
        for item in items:
            with faults.outlasting_a_blip(), faults.charged_to(item):
                outlooks.append(self._follow(item, issues.get(item.issue), reading, box))
        if any(item.state == "asking" and item.run is None for item in items):
            self._take_in(issues)  # one that was freed of a dependency may have others
        return Outlook.joined([*outlooks, self._launcher.launch(box, partial(self._launch, faults))])

    def _take_in(self, issues: dict[int, Issue]) -> list[IssueRecord]:
        known = {item.issue: item for item in self._store.items.on(LIVE)}
        items = self._intake.items(issues, self._clock.now())
        with self._store.transaction():
            for item in items:
                if item.issue not in known:
                    self._items.move(item, "queued", f"queued: {item.title}")
                elif item != known[item.issue]:
                    self._store.items.put(item)
        return items

    def _launch(self, faults: Faults, item: IssueRecord, agent: str) -> None:
        with faults.charged_to(item):
            self._runs.launch(item, agent)

    def _follow(self, item: IssueRecord, issue: Issue | None, reading: Snapshot | None, box: Box) -> Outlook:
        if item.not_before > self._clock.now() and item.state != "queued":
            return Outlook()
        seen = self._observer.see(item, issue, reading, self._runs.state_of(item))
        step = decide(seen, self._settings)
        if isinstance(step, decisions.Stay | decisions.WatchRun) and seen.item != item:
            self._store.items.put(seen.item)
        if isinstance(step, decisions.Stay):
            return Outlook(step.until is not None, step.until)
        self._apply(step, seen, box, reading)
        if (
            isinstance(step, decisions.Collect)
            and (after := self._store.items.get(item.issue))
            and after.state == "in_pr"
        ):
            return self._follow(after, issue, None, box)  # so that integrase's next pass finds it approved
        return Outlook()

    def _apply(self, step: decisions.Decision, seen: IssueFacts, box: Box, reading: Snapshot | None) -> None:
        item = seen.item
        match step:
            case decisions.StartRun():
                self._runs.start(item)
            case decisions.WatchRun():
                self._runs.watch(item, box_is_red=box.verdict == "RED")
            case decisions.StopRun():
                self._runs.stop(item)
            case decisions.Collect():
                self._runs.collect(item)
            case decisions.AwaitChecks(reason):
                self._items.await_checks(item, "watching", f"PR #{item.pr} {reason}")
            case decisions.Queue():
                self._items.queue(item, step)
            case decisions.Ask():
                self._items.ask(item, step)
            case decisions.Approve(reason):
                self._items.approve(item, reason)
            case decisions.TakeInMain(reason):
                self._runs.take_in_main(item, reason)
            case decisions.ApplyAnswer(question):
                self._items.apply_answer(item, question)
            case decisions.Drop():
                dropping = seen.question if seen.question and seen.question.answer == DROP else None
                self._drop(item, step, dropping)
            case decisions.Finish():
                # To delete a branch would close the pull requests that are aimed at it.
                if seen.pr and reading and all(other.base != seen.pr.branch for other in reading.pull_requests):
                    self._runs.publisher.delete_branch(seen.pr)
                self._finish(item, step)

    def _drop(self, item: IssueRecord, step: decisions.Drop, answered: Question | None) -> None:
        self._runs.abandon(item)
        self._items.give_up_pull_request(item, close=not step.handed_over)
        if step.unqueue:
            self._items.unqueue(item)
        self.lessons.settle(item)
        self._items.end(item, "dropped", step.reason, answered)

    def _finish(self, item: IssueRecord, step: decisions.Finish) -> None:
        self._runs.abandon(item)
        if not step.undone:
            if self._forge.state_of(item.issue) == "open":
                self._forge.close_issue(item.issue)  # a forge does so only for merges into its default branch
            self._items.unqueue(item)  # so that a writer's new label launches it again, and not a mere reopening
        self.lessons.settle(item)
        self._items.end(item, "merged", step.reason + ", and reverted since" * step.undone)
