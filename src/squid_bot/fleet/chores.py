"""Clears away what runs and checks leave behind. It runs whatever the gate says: a full disk needs it most."""

import math
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from squid_bot.agents.run_job import container_project
from squid_bot.agents.runner import leftover_ref
from squid_bot.box import processes
from squid_bot.box.status import read_box
from squid_bot.clock import DAY, HOUR
from squid_bot.errors import NoRoom, SquidError
from squid_bot.files import discard, remove_tree
from squid_bot.fleet.pruning import prune_runs, prune_test_merges
from squid_bot.fleet.repository import Repository
from squid_bot.git.spares import throw_away
from squid_bot.git.worktree import TRASH, Worktree
from squid_bot.jobs.job import JOB_TAG, Job
from squid_bot.outlook import Outlook
from squid_bot.programs import run_program
from squid_bot.store.retention import forget_old_history
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE
from squid_bot.text import counted, decoded

EVERY_SECONDS = HOUR
MOST_PACKS = 50  # each fetch adds one
_KINDS_WITH_A_SUBJECT = ("item", "run", "pull")
PROJECT_LABEL = "com.docker.compose.project"
_CONTAINER_FILE = re.compile(r"(^|/)([\w.-]*compose[\w.-]*\.ya?ml|(Docker|Container)file[\w.-]*)$")


class Chores:
    def __init__(self, repository: Repository, of_runs: bool, of_pulls: bool) -> None:
        self._repository = repository
        self._of_runs = of_runs
        self._of_pulls = of_pulls
        self.paths, self.store, self.clone, self.clock = (
            repository.paths,
            repository.store,
            repository.clone,
            repository.clock,
        )
        self._due_at = 0.0

    def take_turn(self) -> Outlook:
        if self.clock.now() >= self._due_at:
            self._due_at = self.clock.now() + EVERY_SECONDS
            if self._of_runs:
                self.sweep()
            else:
                self._do("spare checkout", self._spares)  # trials leave them too
            forget_old_history(self.store, self.clock.now())
            if self._of_pulls:
                self._repository.integrase.prune()
        for kind, fault in list(self.store.database.unreadable.items()):
            if kind not in _KINDS_WITH_A_SUBJECT:  # or listings would pass over it without a word
                raise fault
        return Outlook(wake_at=self._due_at)

    def sweep(self) -> None:
        chores = {
            "worktree": self._worktrees,
            "orphan process": self._orphans,
            "home folder": self._homes,
            "old package cache": self._caches,
            "spare checkout": self._spares,
            "old run": lambda: prune_runs(self._repository),
            "test merge": lambda: prune_test_merges(self._repository),
            "old log folder": self._old_logs,
            "container": self._containers,
        }
        for noun, chore in chores.items():
            with suppress(NoRoom):  # for its line in the ledger; the next chore may make some
                self._do(noun, chore)

    def _do(self, noun: str, chore: Callable[[], int]) -> None:
        try:
            if removed := chore():
                self.store.ledger.add("housekeeping", None, f"cleared away {counted(removed, noun)}")
        except (SquidError, OSError) as error:
            self.store.ledger.add_unless_repeated("fault", None, f"could not clear away each {noun}: {error}")

    def _old_logs(self) -> int:
        in_use = {str(item.run) for item in self.store.items.on(LIVE)}
        cutoff = self.clock.now() - self._repository.config.promoter.keep_logs_days * DAY
        folders = [
            *(folder for folder in self.paths.runs.glob("*") if folder.name not in in_use),
            *self.paths.checks.glob("*"),
        ]
        old = [folder for folder in folders if folder.stat().st_mtime < cutoff and Job(folder).state() != "running"]
        for folder in old:
            remove_tree(folder)
        for handoff in self.paths.handoffs.glob("handoff-*.md"):  # the database keeps their content
            if handoff.stat().st_mtime < cutoff:
                handoff.unlink()
        if old or len(list(self.clone.path.glob("objects/pack/*.pack"))) > MOST_PACKS:
            self.clone.git("gc", "--auto", "--quiet")
        return len(old)

    def _orphans(self) -> int:
        tags = {(process.info["environ"] or {}).get(JOB_TAG, "") for process in psutil.process_iter(["environ"])}
        ours = [Job(Path(tag)) for tag in tags if self.paths.root in Path(tag).parents]
        dead = [job for job in ours if not job.is_alive()]
        count = sum(len(processes.tagged(JOB_TAG, str(job.folder))) for job in dead)
        for job in dead:
            job.sweep()
        return count

    def _worktrees(self) -> int:
        stale = [path for path in self.paths.worktrees.glob("*") if not self._in_use(path)]
        for path in stale:
            kind, _, number = path.name.partition("-")
            if kind == "issue":  # if its files cannot be saved, this raises and the worktree stays
                self.clone.keep(leftover_ref(int(number)), self._repository.runner.snapshot(int(number)))
            if not self._in_use(path):  # its issue may have been queued again meanwhile
                Worktree(self.clone, path).remove()
        shutil.rmtree(self.paths.worktrees / TRASH, ignore_errors=True)
        return len(stale)

    def _homes(self) -> int:
        stale = [it for it in self.paths.homes.glob("*") if not (self.paths.worktrees / it.name).exists()]
        stale = [it for it in stale if it.stat().st_mtime < self.clock.now() - HOUR]
        for home in stale:
            discard(home, self.paths.worktrees / TRASH)
        return len(stale)

    def _spares(self) -> int:
        """Those that have waited a day, what a kill left half moved, and on a filling disk all of them."""
        now, box = self.clock.now(), read_box(self._repository.host, [self.paths.root])
        cutoff = now if any(finding.resource == "disk" for finding in box.findings) else now - DAY
        kept = (*self.paths.spares.glob("*"), *self.paths.products.glob("*"))
        records = (it for it in self.paths.clone.glob("worktrees/*") if not (self.paths.worktrees / it.name).exists())
        stale = [it for it in kept if _changed_at(it) < cutoff]
        stale += [it for it in (*self.paths.warm_scratch.glob("*"), *records) if _changed_at(it) < now - HOUR]
        for folder in stale:
            throw_away(folder, self.paths.warm_scratch)
        return len(stale)

    def _caches(self) -> int:
        """They only grow, so now and then they start afresh, while no job has them."""
        cutoff = self.clock.now() - self._repository.config.promoter.keep_logs_days * DAY
        made_at = min((it.lstat().st_mtime for it in self.paths.caches.glob("*")), default=cutoff)
        if made_at >= cutoff or any(self.paths.homes.glob("*")):
            return 0
        discard(self.paths.caches, self.paths.worktrees / TRASH)
        return 1

    def _in_use(self, worktree: Path) -> bool:
        kind, _, name = worktree.name.partition("-")
        if kind == "issue" and name.isdigit():
            item = self.store.items.get(int(name))
            return item is not None and item.live
        recent = worktree.stat().st_mtime > self.clock.now() - HOUR
        return kind != "checks" or recent or Job(self.paths.checks / name).is_alive()

    def _containers(self) -> int:
        """Those of runs that have ended. Docker is asked only in a repository that uses it."""
        docker = shutil.which("docker")
        paths = self.clone.paths(self.clone.fetch(self._repository.forge.base_branch)) if docker else ()
        if not docker or not any(map(_CONTAINER_FILE.search, paths)):
            return 0
        running = {
            container_project(self.paths, i.issue) for i in self.store.items.on(LIVE) if i.state == IssueState.RUNNING
        }
        columns = f'{{{{.ID}}}} {{{{.Label "{PROJECT_LABEL}"}}}}'
        listed = _docker(docker, "ps", "--all", "--filter", f"label={PROJECT_LABEL}", "--format", columns)
        projects = dict(line.split(" ", 1) for line in listed.splitlines() if " " in line)
        prefix = container_project(self.paths, "")
        stale = [name for name, project in projects.items() if project.startswith(prefix) and project not in running]
        if stale:
            _docker(docker, "rm", "--force", "--volumes", *stale)
        return len(stale)


def _changed_at(folder: Path) -> float:
    with suppress(FileNotFoundError):  # a job has just taken it
        return folder.stat().st_mtime
    return math.inf


def _docker(*argv: str) -> str:
    """Nothing, where no engine runs."""
    done = run_program(argv)
    return "" if done.code else decoded(done.out)
