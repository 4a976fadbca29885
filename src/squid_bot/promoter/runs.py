"""The life of a run: recorded, started, collected, and its edit published."""

from msgspec.structs import replace

from squid_bot.clock import DAY, Clock
from squid_bot.editors.runner import Runner, RunState
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.promoter.brief import write_brief
from squid_bot.promoter.history import History
from squid_bot.promoter.items import Items
from squid_bot.promoter.judging import Continue, Edit, Publish, judge
from squid_bot.promoter.publisher import Overtaken, Publisher
from squid_bot.promoter.steps import Ask, Queue
from squid_bot.store.store import Store
from squid_bot.store.work import Item, Run
from squid_bot.text import one_line

_DOING = {"edit": "editing", "fix": "fixing", "resolve": "resolving conflicts in", "redo": "redoing"}


class Runs:
    def __init__(self, forge: Forge, store: Store, clone: Clone, runner: Runner, items: Items, clock: Clock) -> None:
        self._forge = forge
        self._store = store
        self._runner = runner
        self._items = items
        self._clock = clock
        self._history = History(clone)
        self._publisher = Publisher(forge, store, clone)

    def state_of(self, item: Item) -> RunState | None:
        if item.state != "running":
            return None
        run = self._run_of(item)
        return "ended" if run.ended_at else self._runner.state(run)

    def launch(self, item: Item, agent: str) -> None:
        """The run is recorded first, so a crash leads to this very run being started, never a second one."""
        now, task = self._clock.now(), item.task
        earlier = self._store.runs.get(task.continues) if task.continues else None
        start = earlier.start if earlier else self._history.start_for(item, self._forge.base_branch)
        charged = (now,) if task.kind in ("fix", "resolve") and not earlier else ()
        fix_runs = (*(started for started in item.fix_runs if started > now - DAY), *charged)
        doing = f"{agent} is {_DOING[task.kind]}" + (f" PR #{item.pr}" if item.pr else "")
        with self._store.transaction():
            run = self._store.runs.put(
                Run(self._store.database.next_number("run"), item.issue, task, agent, start, now)
            )
            message = f"run {run.id} started: {doing}" + ("" if item.pr else f" for “{one_line(item.title, 80)}”")
            item = self._items.move(
                item, "launched", message, state="running", run=run.id, reason=doing, fix_runs=fix_runs
            )
        self.start(item)

    def start(self, item: Item) -> None:
        run = self._run_of(item)
        self._runner.start(run, write_brief(item, run))

    def stop(self, item: Item) -> None:
        self._runner.stop(self._run_of(item))

    def collect(self, item: Item) -> None:
        run, edit = self._save(item)
        match judge(item, run, edit):
            case Publish():
                self._publish(item, run, edit)
            case Continue(reason, task, delay):
                self._items.queue(replace(item, setbacks=item.setbacks + 1), task, reason, delay)
            case Queue(reason, task):
                self._items.queue(item, task, reason)
            case Ask(reason, task):
                if task.continues is None:
                    self._runner.release(item.issue)
                self._items.ask(item, task, reason)

    def abandon(self, item: Item) -> None:
        """Saves what the item's last run did, then lets its worktree go."""
        if self.state_of(item) == "ended":
            self._save(item)
        self._runner.release(item.issue)

    def _save(self, item: Item) -> tuple[Run, Edit]:
        run = self._run_of(item)
        if run.tree:
            return run, self._history.assess(run, run.tree)
        report = self._runner.collect(run)
        edit = self._history.assess(run, report.tree)
        self._history.save(run, edit)
        outcome = report.outcome
        run = replace(run, ended_at=self._clock.now(), outcome=outcome.kind, detail=outcome.detail, tree=report.tree)
        return self._store.runs.put(run), edit

    def _publish(self, item: Item, run: Run, edit: Edit) -> None:
        self._runner.release(item.issue)
        try:
            published = self._publisher.publish(item, run, edit.tree)
        except Overtaken as error:
            self._items.move(item, "overtaken", str(error), state="in_pr", has_foreign_commits=True)
            return
        message = f"pushed to PR #{item.pr}" if item.pr else f"opened draft PR #{published.pr}"
        self._items.move(
            published, "published", message, state="in_pr", setbacks=0, reason=f"PR #{published.pr} is open"
        )

    def _run_of(self, item: Item) -> Run:
        run = self._store.runs.get(item.run or 0)
        assert run is not None, "an item is marked running in the transaction that records its run"
        return run
