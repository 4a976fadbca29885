"""The fleet now. While its loops run this is what their turns stored; otherwise it is what they would find."""

from msgspec.structs import replace

from squid_bot.agents.run_folder import RunFolder
from squid_bot.api.runs import agent_of
from squid_bot.api.views import Entry, Event, FleetUsage, OpenQuestion, Overview, Paused, Status, Trouble, Worker
from squid_bot.box.status import read_box, red_reason
from squid_bot.clock import Clock, local_time, start_of_day
from squid_bot.config.fleet_file import FleetCaps
from squid_bot.config.paths import FleetPaths
from squid_bot.files import is_locked, read_if_there
from squid_bot.fleet.loop_locks import INTEGRASE, PROMOTER, running_loops, silent_since
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.shares import Shares
from squid_bot.promoter.queue import in_order, taking_turns
from squid_bot.redaction import redact
from squid_bot.store.launching import MAX_FAILURES_IN_A_ROW, Gate
from squid_bot.store.pulls import PullRecord
from squid_bot.store.scorecard import spent_since
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.store import LIVE
from squid_bot.store.work import IssueRecord
from squid_bot.text import decoded, one_line


class StatusQueries:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def running(self) -> list[str]:
        return running_loops(self._repository.paths)

    @property
    def is_all_stored(self) -> bool:
        return self.running() == [PROMOTER, INTEGRASE]

    @property
    def costs_requests(self) -> bool:
        """Without its loops the status comes from the forge, and a server may count its requests."""
        return self._repository.is_hosted and self.running() != [PROMOTER, INTEGRASE]

    def now(self, with_the_box: bool = True) -> Status:
        repository, store = self._repository, self._repository.store
        items, gate = self.issues()
        return Status(
            repository=repository.identity,
            running=self.running(),
            box=read_box(repository.host).as_dict(),
            paused=Paused(gate.reason, gate.until) if gate.paused else None,
            workers=[worker for item in items if (worker := self.worker_on(item))],
            queue=self.entries(items, gate),
            prs=self.prs(),
            questions=[OpenQuestion.of(question) for question in store.questions.open()],
            hosts=store.hosts.get().hosts if repository.config.temporal.address else (),
            setbacks=self.troubles(),
            silent_since=silent_since(repository.paths),
            sandbox=repository.sandbox.described(),
            fleet=self.fleet_usage() if with_the_box else None,
            complaint=self.complaint(),
        )

    def fleet_usage(self) -> FleetUsage | None:
        repository, others = self._repository, self._repository.shares.others()
        is_alone = not (repository.fleet.promoter.are_contested or others.spent or others.runs)
        return None if is_alone else usage_of_the_box(repository.fleet.promoter, repository.clock)

    def complaint(self) -> str | None:
        is_current = self.running() or is_locked(FleetPaths().all_lock)
        return (is_current and decoded(read_if_there(self._repository.paths.complaint))) or None

    def overview(self) -> Overview:
        store = self._repository.store
        control, gate = store.controls.get(), store.gate.get()
        return Overview(
            is_launching=PROMOTER in self.running(),
            control=control,
            is_failing=control.failures_in_a_row >= MAX_FAILURES_IN_A_ROW,
            gate=gate,
            max_workers=self._repository.max_workers,
            issues=self.entries(store.items.on(LIVE), gate),
            prs=list(map(self.entry_of, store.pulls.on(LIVE))),
            main=store.main.get().health,
            base_branch=store.main.get().name or "main",
            agents=store.agents.all(),
            silent_since=silent_since(self._repository.paths),
        )

    def issues(self) -> tuple[list[IssueRecord], Gate]:
        """In the order in which they launch, with what holds launches back."""
        repository, store = self._repository, self._repository.store
        if PROMOTER in self.running():
            return in_order(store.items.on(LIVE)), store.gate.get()
        ended = "its run has ended, and the next `squid-bot up` collects it"
        items = [replace(it, reason=ended) if self._has_ended(it) else it for it in repository.promoter.queue()]
        return items, repository.launcher.preview(items)

    def pulls(self, afresh: bool = False) -> list[PullRecord]:
        if INTEGRASE in self.running() and not afresh:
            return self._repository.store.pulls.on(LIVE)
        return self._repository.integrase.plan()

    def prs(self, afresh: bool = False) -> list[Entry]:
        return list(map(self.entry_of, self.pulls(afresh)))

    def entry_of(self, record: PullRecord) -> Entry:
        item = self._repository.store.item_for(record.number) if record.state == PullState.UNREVIEWED else None
        return Entry(record.number, record.title, record.state, (item and _held_up_by(item)) or record.reason)

    def entries(self, items: list[IssueRecord], gate: Gate) -> list[Entry]:
        now, is_up = self._repository.clock.now(), PROMOTER in self.running()
        turn = (gate.described() or "it is next") if is_up or gate.paused else "it launches when the fleet runs"
        waiting = taking_turns(items, self._repository.store.verdicts(), now)

        def reason_of(item: IssueRecord) -> str:
            if item.unlabelled_at is not None:
                return "it has lost its label, and is dropped unless that comes back"
            if item.not_before > now and not item.reason:
                return f"it is tried again at {local_time(item.not_before)}"
            wait = turn if gate.paused else waiting.get(item.issue, turn)
            run = "review" if item.task.kind == "review" else "fix"
            return item.reason or (f"it needs a {run}; {wait}" if item.pr else wait)

        return [Entry(item.issue, item.title, item.state, reason_of(item), item.pr) for item in items]

    def troubles(self) -> list[Trouble]:
        setbacks = self._repository.store.setbacks.all() if self.running() else ()
        current = (it for it in setbacks if it.retry_at is None or self._repository.clock.now() < it.retry_at + 5)
        return [
            Trouble(str(it.subject), it.subject.number or None, it.reason, it.since, it.faults, it.retry_at)
            for it in current
        ]

    def events(self, count: int) -> list[Event]:
        return self._repository.store.ledger.latest(count)

    def spent_today(self) -> float:
        return spent_since(self._repository.store, start_of_day(self._repository.clock.now()))

    def disk_trouble(self) -> str | None:
        return red_reason(read_box(self._repository.host, [self._repository.paths.root]).findings, "disk")

    def _has_ended(self, item: IssueRecord) -> bool:
        if item.state != IssueState.RUNNING:
            return False
        return RunFolder.of(self._repository.paths, item.run or 0).job.state() in ("finished", "lost")

    def worker_on(self, item: IssueRecord) -> Worker | None:
        runs = self._repository.store.runs.on(str(item.issue)) if item.state == IssueState.RUNNING else ()
        run = next((run for run in runs if run.id == item.run), None)
        if run is None or self._has_ended(item):
            return None
        latest = RunFolder.of(self._repository.paths, run.id).last_steps(agent_of(run, self._repository), 1)
        activity = one_line(redact("".join(latest)), 200)  # a cut could leave half of a secret
        return Worker(item.issue, item.title, run.agent, run.task.kind, run.id, run.started_at, activity, run.host)


def _held_up_by(item: IssueRecord) -> str | None:
    """What comes before any evidence or review of its pull request."""
    if item.state == IssueState.ASKING:
        return f"its issue #{item.issue} waits for your answer"
    if item.state == IssueState.TAKEN:
        return f"you have taken over its issue #{item.issue}"
    if item.state in (IssueState.QUEUED, IssueState.RUNNING) and item.task.kind != "review":
        return f"its issue #{item.issue} has gone back to an agent"
    return None


def usage_of_the_box(caps: FleetCaps, clock: Clock) -> FleetUsage:
    everyone = Shares(None, caps, clock).others()
    return FleetUsage(len(everyone.runs), caps.max_workers, round(everyone.spent, 4), caps.max_day_usd)
