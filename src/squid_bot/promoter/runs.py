"""The life of a run: recorded, started, watched, collected, and its edit published."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.agents.runner import RED_NOTICE, Runner, RunState
from squid_bot.clock import DAY, MINUTE, Clock, duration
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import NotFound, ServiceError, SquidError
from squid_bot.forge.model import Comment
from squid_bot.forge.protocol import Forge
from squid_bot.promoter.brief import Briefs
from squid_bot.promoter.collisions import names_a_file
from squid_bot.promoter.debrief import ABANDONED, Debrief
from squid_bot.promoter.decisions import Ask, AwaitChecks, Publish, Queue, Reviewed, Split
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.items import Items
from squid_bot.promoter.judging import judge
from squid_bot.promoter.policy import has_tried_to_resolve
from squid_bot.promoter.publisher import Overtaken, Publisher
from squid_bot.promoter.queue import WORKING_LABEL
from squid_bot.store.launching import Permit
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import MOST_FILES, IssueRecord, Run, RunWatch, Task
from squid_bot.text import clean, counted, one_line

CHECKPOINT_SECONDS = 5 * MINUTE
LEAST_SHARE_TO_GO_ON = 0.1  # of its budget, with which a steered run goes on without a new permit
LOOK_SECONDS = 1  # between looks at which files a run has touched
_DOING = {
    "edit": "editing",
    "fix": "fixing",
    "resolve": "resolving conflicts in",
    "redo": "redoing",
    "review": "reviewing",
    "plan": "planning",
}


@dataclass(frozen=True)
class Runs:
    settings: PromoterSettings
    paths: StatePaths
    forge: Forge
    store: Store
    runner: Runner
    items: Items
    history: EditHistory
    briefs: Briefs
    debrief: Debrief
    publisher: Publisher
    clock: Clock

    def state_of(self, item: IssueRecord) -> RunState | None:
        if item.state != IssueState.RUNNING:
            return None
        run = self._run_of(item)
        return "ended" if run.ended_at else self.runner.state(run)

    def launch(self, item: IssueRecord, permit: Permit, is_permitted: Callable[[], bool]) -> None:
        """The run is recorded first, so a crash leads to this very run being started, never a second one."""
        now, agent = self.clock.now(), permit.agent
        task = replace(item.task, steering=(*item.task.steering, *item.steering))
        earlier = self.store.runs.get(task.continues) if task.continues else None
        start = earlier.start if earlier else self.history.start_for(item)
        pushed_to = item.has_foreign_commits or (start.replaces or start.parents[0]) != item.seen_head
        if task.kind == "redo" and not earlier and pushed_to:
            # Making the edit afresh would undo what someone has pushed meanwhile.
            self.items.queue(
                replace(item, has_foreign_commits=True),
                Queue("someone else has pushed to it", replace(task, kind="resolve")),
            )
            return
        # A session that has just failed may be the cause, so the next run starts a new one.
        resumes = earlier.session if earlier and earlier.agent == agent and earlier.outcome != "failed" else None
        lost_a_race = start.conflicts and not has_tried_to_resolve(self.store.runs.on(str(item.issue)), start.base)
        is_a_fix = task.kind == "fix" or (task.kind == "resolve" and not lost_a_race)
        charged = (now,) if is_a_fix and not (earlier or item.steering or task.given) else ()
        if start.conflicts:
            item = replace(item, contested=tuple(map(clean, start.conflicts[:MOST_FILES])), claimed_at=now)
        item = replace(item, fix_runs=(*(started for started in item.fix_runs if started > now - DAY), *charged))
        if item.run is None:
            self.forge.add_label(item.issue, WORKING_LABEL)
        doing = f"{agent} is {_DOING[task.kind]}" + (f" PR #{item.pr}" if item.pr else "")
        run = Run(0, item.issue, task, agent, start, now, resumes, permit.budget_usd, permit.is_paid)
        run = replace(run, session_usd=earlier.session_usd) if earlier and resumes else run
        comments = self.forge.comments(item.issue)
        inputs = self._inputs(item, run, comments)
        if task.kind != "review":  # which cannot act on them
            item = replace(item.having_read(comments), steering=())
        if not is_permitted():
            return
        with self.store.transaction():
            run = self.store.runs.put(replace(run, id=self._unused_id()))
            message = f"run {run.id} started: {doing}" + ("" if item.pr else f", on “{one_line(item.title, 80)}”")
            item = self.items.move(item, "launched", message, state=IssueState.RUNNING, run=run.id, reason=doing)
        self.start(item, inputs)

    def _inputs(self, item: IssueRecord, run: Run, comments: Sequence[Comment]) -> dict[str, str]:
        """What writers have said about the whole holds for a part too."""
        inherited = list[Comment]()
        for whole in self.store.ancestors_of(item):
            with suppress(NotFound):
                inherited += self.forge.comments(whole.issue)
        return self.briefs.inputs(item, run, [*inherited, *comments])

    def _unused_id(self) -> int:
        return self.store.database.next_number("run", taken=lambda number: (self.paths.runs / str(number)).exists())

    def start(self, item: IssueRecord, inputs: dict[str, str] | None = None) -> None:
        """A run that cannot start is taken back, so that it keeps no worker from the other issues."""
        run = self._run_of(item)
        try:
            self.runner.start(run, inputs or self._inputs(item, run, self.forge.comments(item.issue)))
        except Exception:
            if self.runner.state(run) == "unstarted":
                with self.store.transaction():
                    self.store.runs.delete(run.id)
                    last = max((earlier.id for earlier in self.store.runs.on(str(item.issue))), default=None)
                    fix_runs = tuple(at for at in item.fix_runs if at != run.started_at)
                    item = replace(item, run=last, fix_runs=fix_runs, steering=run.task.steering)
                    self.store.items.put(replace(item, state=IssueState.QUEUED, reason=""))
            raise

    def stop(self, item: IssueRecord, why: str = ABANDONED, is_an_interruption: bool = False) -> None:
        run = replace(self._run_of(item), stopped_for=why, was_interrupted=is_an_interruption)
        self.runner.stop(self.store.runs.put(run))

    def watch(self, item: IssueRecord, box_is_red: bool) -> None:
        """Saves its work now and then, and at once when the box turns RED. Ends it if it only goes round in circles."""
        run = self._run_of(item)
        if (host := self.runner.host_of(run)) != run.host:
            run = self.store.runs.put(replace(run, host=host))
        turned = box_is_red != run.watch.notified
        if turned:
            self.runner.notify(run, RED_NOTICE if box_is_red else None)
            run = self.store.runs.put(replace(run, watch=replace(run.watch, notified=box_is_red)))
        due = self.clock.now() >= max(run.watch.at, run.started_at) + CHECKPOINT_SECONDS
        if not run.task.is_read_only and (due or (turned and box_is_red)):
            run = self._checkpoint(run, elapsed=CHECKPOINT_SECONDS if due else 0)
        if run.task.kind == "edit":
            self._note_its_files(item, run)
        if run.watch.looping_seconds >= self.settings.max_unchanged_minutes * MINUTE:
            self.stop(item, f"it went on for {duration(run.watch.looping_seconds)} without changing a file")

    def _note_its_files(self, item: IssueRecord, run: Run) -> None:
        """For the queued issues that name them. A look costs a snapshot, so it is taken less often as a run ages."""
        now, tree = self.clock.now(), run.watch.tree
        is_due = now - run.watch.files_seen_at >= max(LOOK_SECONDS, (now - run.started_at) / 4)
        if is_due and not run.host and any(it.run is None and names_a_file(it) for it in self.store.items.on(LIVE)):
            self.store.runs.put(replace(run, watch=replace(run.watch, files_seen_at=now)))
            with suppress(SquidError):  # its checkpoints report that
                tree = checkpoint.tree if (checkpoint := self.runner.checkpoint(run)) else tree
        files = tuple(dict.fromkeys([*item.files, *self._files_of(run, tree)]))[:MOST_FILES] if tree else item.files
        if files != item.files:
            self.store.items.put(replace(item, files=files))

    def _files_of(self, run: Run, tree: str) -> tuple[str, ...]:
        return tuple(map(clean, self.history.changed_between(run.start.base, tree)[:MOST_FILES]))

    def _checkpoint(self, run: Run, elapsed: float) -> Run:
        """Time is counted in checkpoints, so hours of a sleeping laptop count as one."""
        before, now = run.watch, self.runner.checkpoint(run)
        if now is None:
            return run
        self.history.save(run, self.history.assess(run, now.tree))
        unchanged = now.tree == (before.tree or run.task.tree or run.start.tree)
        looping = before.looping_seconds + elapsed * (now.output_bytes > before.output_bytes) if unchanged else 0
        watch = RunWatch(self.clock.now(), now.tree, now.output_bytes, looping, before.notified)
        return self.store.runs.put(replace(run, watch=watch))

    def collect(self, item: IssueRecord) -> None:
        item, run = self.take_in(item)
        edit = self.history.assess(run, run.tree or run.start.tree)
        step = judge(item, run, edit, self.settings, self.clock.now(), self._spent_on(run))
        if item.steering and item.pr is None and not edit.differs_from_base:
            item = replace(item, plan=())  # the note sends it back, and the next run may do the work whole
        if run.spoiled or not (isinstance(step, Queue | Ask) and step.task.continues):
            self._release(item)
        match step:
            case Publish():
                self._publish(item, run)
            case Reviewed(reason):
                self.items.await_checks(replace(item, reviewed_head=run.start.head), "reviewed", reason)
            case AwaitChecks(reason):
                self.items.await_checks(item, "watching", f"PR #{item.pr} {reason}")
            case Split():
                self.items.await_parts(item, f"has a plan of {counted(len(run.plan), 'part')}")
            case Queue() if permit := self._permit_to_go_on(item, run):
                self.launch(replace(item, task=step.task), permit, is_permitted=lambda: True)
            case Queue():
                self.items.queue(item, step)
            case Ask():
                self.items.ask(item, step, last_words=_last_words(run, step.reason))

    def _permit_to_go_on(self, item: IssueRecord, run: Run) -> Permit | None:
        """A steered run keeps its worker, and what is left of its budget, so it need not wait at the gate."""
        is_steered = item.steering and run.outcome in ("interrupted", "done") and run.task.kind != "review"
        is_held_back = item.issue in self.store.requests.handovers() or item.agent not in ("", run.agent)
        if not is_steered or is_held_back or item.unlabelled_at is not None:
            return None
        if run.budget_usd is None:
            return Permit(run.agent)
        left = run.budget_usd - run.usd if run.usd is not None else 0
        return Permit(run.agent, left, run.is_paid) if left >= LEAST_SHARE_TO_GO_ON * run.budget_usd else None

    def _spent_on(self, run: Run) -> float:
        """With the runs before it that the day's cap cut off too."""
        spent = 0.0
        for earlier in sorted(self.store.runs.on(str(run.issue)), key=lambda it: -it.id):
            if earlier.outcome != "over_budget":
                break
            spent += earlier.usd if earlier.usd is not None else earlier.budget_usd or 0
        return spent

    def abandon(self, item: IssueRecord) -> None:
        """Saves what the item's last run did, then lets its worktree go."""
        try:
            if self.state_of(item) == "ended":
                self.take_in(item)
            elif item.task.continues and (parked := self.store.runs.get(item.task.continues)):
                now = self.runner.checkpoint(parked)  # a person may have worked on in its worktree
                if now and now.tree != parked.tree:
                    self.history.save_leftover(item.issue, now.tree)
        except ServiceError:
            raise
        except Exception as error:  # closing an issue must cure it, whatever is wrong with its run
            self.store.ledger.add(
                "fault", item.issue, f"#{item.issue}: its worktree stays, as it is not saved: {error}"
            )
        else:
            self._release(item)

    def _release(self, item: IssueRecord) -> None:
        with suppress(OSError):  # the chores try again
            self.runner.release(item.issue)

    def take_in(self, item: IssueRecord) -> tuple[IssueRecord, Run]:
        run = self._run_of(item)
        if run.ended_at is None:
            run = self.debrief.take_in(item, run, self.runner.collect(run))
        return self.store.items.get(item.issue) or item, run

    def _publish(self, item: IssueRecord, run: Run) -> None:
        again, moved = run.task.afresh(), self.history.on_todays_main(item, run)
        if moved is None:
            reason = f"{self.forge.base_branch} has dropped a commit that its edit needs, so it is made afresh"
            self.items.queue(item, Queue(reason, again))
            return
        try:
            published = self.publisher.publish(item, moved, moved.tree or moved.start.tree)
        except Overtaken as error:
            item = self.store.items.get(item.issue) or item  # as the attempt to publish left it
            self.items.queue(replace(item, has_foreign_commits=True), Queue(str(error), again))
            return
        message = f"pushed to PR #{item.pr}" if item.pr else f"opened draft PR #{published.pr}"
        files = self._files_of(moved, moved.tree or moved.start.tree)
        self.items.await_checks(replace(published, head_seen_at=self.clock.now(), files=files), "published", message)

    def take_in_main(self, item: IssueRecord, reason: str) -> None:
        """An approval carries over, as the pull request's own changes are the same."""
        start = self.history.start_for(replace(item, task=Task("resolve")))
        if start.conflicts or not self.history.is_built_on(start, item.seen_head):
            return  # a branch has moved since it was read
        published = replace(self.publisher.publish_start(item, start), head_seen_at=self.clock.now())
        was_approved = item.approved_head == item.seen_head and not published.unlabelled_by_person
        message = f"PR #{item.pr} was put onto {self.forge.base_branch}: {reason}"
        published = self.items.await_checks(published, "published", message)
        if was_approved and published.seen_head == start.head and not self.store.withheld.get(item.pr or 0):
            self.items.approve(published, "it only took in the base branch")

    def _run_of(self, item: IssueRecord) -> Run:
        run = self.store.runs.get(item.run or 0)
        assert run is not None, "an item is marked running in the transaction that records its run"
        return run


def _last_words(run: Run, already_told: str) -> str:
    """A model's reply begins with its point, and a program's output ends with it."""
    summary = run.handoff.summary if run.handoff and run.handoff.by_agent else ""
    reply = run.message if run.session else "\n".join(run.message.splitlines()[-5:])
    said = [one_line(words, 500) for words in dict.fromkeys([summary, reply]) if words.strip()]
    said = [words for words in said if words not in already_told]
    return f"The agent said: {' '.join(said)}" if said and run.outcome == "done" and run.task.kind != "review" else ""
