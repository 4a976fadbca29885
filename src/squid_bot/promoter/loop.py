"""One tick of the promoter: follow each item, then launch what the gate allows."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.editors.runner import Runner
from squid_bot.errors import ServiceError, SquidError
from squid_bot.forge import labels
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.host.box import BoxStatus
from squid_bot.outlook import Outlook
from squid_bot.promoter import steps
from squid_bot.promoter.gate import Conditions, gate
from squid_bot.promoter.intake import Intake
from squid_bot.promoter.items import Items, topic_of
from squid_bot.promoter.queue import in_order
from squid_bot.promoter.runs import Runs
from squid_bot.promoter.steps import Seen, Step, next_step
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import Gate, Item

WATCH_SECONDS = 30  # for what rings no bell: a stop file, the box's load, an adopted run being killed


class Promoter:
    name = "promoter"

    def __init__(
        self,
        config: Config,
        forge: Forge,
        store: Store,
        clone: Clone,
        runner: Runner,
        read_box: Callable[[], BoxStatus],
        stop_files: Sequence[Path],
        clock: Clock,
    ) -> None:
        self._config = config
        self._forge = forge
        self._store = store
        self._read_box = read_box
        self._stop_files = stop_files
        self._clock = clock
        self._intake = Intake(config.promoter.tiers, forge, store)
        self._items = Items(config.promoter, forge, store, clock)
        self._runs = Runs(forge, store, clone, runner, self._items, clock)
        self._last_launch_at = 0.0

    def queue(self) -> list[Item]:
        """The live items as a tick would find them now."""
        return in_order(self._intake.items(self._intake.labelled(), self._clock.now()))

    def gate(self) -> Gate:
        return self._gate(sum(item.state == "running" for item in self._store.items.on(LIVE)))

    def tick(self) -> Outlook:
        issues = self._intake.labelled()
        items = self._take_in(issues)
        # Read after the issues: a merge closes its issue, and must not be mistaken for a person doing so.
        open_prs = {pr.number: pr for pr in self._forge.snapshot().pull_requests} if any(i.pr for i in items) else {}
        for item in items:
            if item.not_before <= self._clock.now():
                self._guarded(item, partial(self._follow, item, issues.get(item.issue), open_prs))
        return self._launch()

    def _take_in(self, issues: dict[int, Issue]) -> list[Item]:
        known = {item.issue: item for item in self._store.items.on(LIVE)}
        items = self._intake.items(issues, self._clock.now())
        with self._store.transaction():
            for item in items:
                if item.issue not in known:
                    self._items.move(item, "queued", f"queued: {item.title}")
                elif item != known[item.issue]:
                    self._store.items.put(item)
        return items

    def _guarded(self, item: Item, action: Callable[[], None]) -> None:
        """A fault with one item is retried a few times and then asked about. An outage is nobody's fault."""
        try:
            action()
        except ServiceError:
            raise
        except (SquidError, OSError) as error:
            self._items.set_back(self._store.items.get(item.issue) or item, str(error))

    def _follow(self, item: Item, issue: Issue | None, open_prs: dict[int, PullRequest]) -> None:
        pr = (open_prs.get(item.pr) or self._forge.pull_request(item.pr)) if item.pr else None
        verdict = self._store.pulls.get(pr.number) if pr else None
        verdict = verdict if pr and verdict and verdict.head == pr.head else None
        question = self._store.questions.live().get(topic_of(item.issue)) if item.state == "asking" else None
        seen = Seen(item, self._clock.now(), issue, pr, verdict, self._runs.state_of(item), question)
        self._apply(next_step(seen, self._config.promoter), seen)

    def _apply(self, step: Step, seen: Seen) -> None:
        item = _with_current_head(seen)
        match step:
            case steps.StartRun():
                self._runs.start(item)
            case steps.StopRun():
                self._runs.stop(item)
            case steps.Collect():
                self._runs.collect(seen.item)
                if (collected := self._store.items.get(item.issue)) and collected.state == "in_pr":
                    self._follow(collected, seen.issue, {})
            case steps.Watch(reason):
                self._items.move(item, "recovered", reason, state="in_pr", reason=f"PR #{item.pr} is open")
            case steps.Queue(reason, task):
                self._items.queue(item, task, reason)
            case steps.Ask(reason, task):
                self._items.ask(item, task, reason)
            case steps.Approve(reason) if seen.pr:
                self._items.approve(item, seen.pr, reason)
            case steps.ApplyAnswer(question):
                self._items.apply_answer(item, question, before_dropping=self._runs.abandon)
            case steps.Finish() | steps.Drop():
                self._end(item, seen.pr, step)

    def _end(self, item: Item, pr: PullRequest | None, step: steps.Finish | steps.Drop) -> None:
        self._runs.abandon(item)
        if pr and pr.state == "merged" and self._forge.state_of(item.issue) == "open":
            self._forge.close_issue(item.issue)  # a forge does so only for merges into its default branch
        elif pr and pr.state == "closed":
            self._items.unqueue(item)
        elif pr and pr.state == "open":
            self._forge.remove_label(pr.number, labels.MERGE)
            self._forge.close_pull_request(pr.number)
        self._items.end(item, "merged" if isinstance(step, steps.Finish) else "dropped", step.reason)

    def _launch(self) -> Outlook:
        now, items = self._clock.now(), self._store.items.on(LIVE)
        ready = [
            item for item in in_order(items) if item.state == "queued" and not item.reason and item.not_before <= now
        ]
        running = sum(item.state == "running" for item in items)
        while not (verdict := self._gate(running)).cause and ready:
            item = ready.pop(0)
            self._guarded(item, partial(self._runs.launch, item, self._config.agent_names[0]))
            running, self._last_launch_at = running + 1, self._clock.now()
        self._note_gate(verdict)
        resting = [Outlook(True, item.not_before) for item in self._store.items.on(LIVE) if item.not_before > now]
        needs_a_person = verdict.cause == "stop-file" or self._config.promoter.max_workers == 0
        watch_at = (verdict.until or now + WATCH_SECONDS) if ready or running else None
        return Outlook.joined([*resting, Outlook(bool(running or (ready and not needs_a_person)), watch_at)])

    def _gate(self, running: int) -> Gate:
        box, stop_file = self._read_box(), next((str(path) for path in self._stop_files if path.exists()), None)
        settings, reason = self._config.promoter, "; ".join(box.reasons)
        return gate(
            Conditions(self._clock.now(), settings, running, self._last_launch_at, box.verdict, reason, stop_file)
        )

    def _note_gate(self, verdict: Gate) -> None:
        before = self._store.gate.get()
        self._store.gate.put(verdict)
        if verdict.paused and verdict.cause != before.cause:
            self._store.ledger.add("paused", None, f"launches are paused: {verdict.reason}")
        elif before.paused and not verdict.paused:
            self._store.ledger.add("resumed", None, "launches go on")


def _with_current_head(seen: Seen) -> Item:
    """The item, having noticed a push that was not the fleet's."""
    item, pr = seen.item, seen.pr
    if pr is None or pr.head == item.seen_head:
        return item
    our_update = seen.verdict is not None and seen.verdict.updated_from == item.seen_head
    return replace(item, seen_head=pr.head, has_foreign_commits=item.has_foreign_commits or not our_update)
