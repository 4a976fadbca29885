"""Evidence for the fleet's pull requests. The trials are one job in the sandbox; the rules are applied out here."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE, agent_named
from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.results import TreeResults
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import CheckSettings, Config
from squid_bot.evidence import cache, job
from squid_bot.evidence.commands import command_for_tests, without_linters
from squid_bot.evidence.edit import Edit
from squid_bot.evidence.kinds import NEEDS_PROOF, kind_by_its_files
from squid_bot.evidence.measuring.measurements import Measurements
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.rules.case import Case
from squid_bot.evidence.verdict import needs_trials, receipt_for
from squid_bot.evidence.workbench import Recipe
from squid_bot.files import read_if_there, remove_tree, write_atomically
from squid_bot.git.clone import Clone
from squid_bot.jobs.commands import argv_of, shell_line
from squid_bot.jobs.preparation import SETUP
from squid_bot.store.receipts import Receipt, WorkKind
from squid_bot.store.work import IssueRecord
from squid_bot.text import decoded, one_line
from squid_bot.triage.classify import digest_log
from squid_bot.triage.model import Digest, Failure

STEP = "evidence"
MOST_ATTEMPTS = 3
SUITES_A_JOB = 6  # its time limit, in those of one run of the suite
NO_COMMAND = "no check runs a test runner that is known; set [evidence] test"


@dataclass(frozen=True)
class Plan:
    """What is to be measured about one head."""

    item: IssueRecord
    base: str
    head: str
    kind: WorkKind
    kind_from: str
    changes: Changes
    recipe: Recipe | None
    check: CheckSettings | None
    subject: str

    @property
    def needs_a_job(self) -> bool:
        return self.recipe is not None and needs_trials(self.changes, self.kind)


class Stage:
    def __init__(self, config: Config, paths: StatePaths, clone: Clone, jobs: CheckJobs, results: TreeResults) -> None:
        self._results = results
        self._config = config
        self._paths = paths
        self._clone = clone
        self._jobs = jobs
        self._fork_point = lru_cache(maxsize=256)(self._find_fork_point)

    def plan(self, item: IssueRecord, head: str, main: str) -> Plan:
        clone, base = self._clone, self._fork_point(head, main)
        check = command_for_tests(self._config, lambda path: clone.contents(f"{base}:{path}"))
        edit = Edit.between(clone, base, head, shell_line(check.run) if check else "")
        kind, kind_from = self._kind_of(item, edit)
        recipe = None
        if check:
            context = f"{clone.tree_of(base)} {self._jobs.recipe({})}"
            recipe = Recipe(edit.command, check.timeout_seconds, self._config.evidence.junit, context)
        grounds = (
            clone.tree_of(base),
            clone.tree_of(head),
            kind,
            recipe,
            _request_of(item),
            self._config.promoter.allowed_paths,
        )
        subject = hashlib.sha256(msgspec.json.encode(grounds)).hexdigest()[:12]
        return Plan(item, base, head, kind, kind_from, Changes(edit), recipe, check, subject)

    def _find_fork_point(self, head: str, main: str) -> str:
        parents = self._clone.commit_at(head).parents
        if len(parents) == 1 and self._clone.is_ancestor(parents[0], main):  # the usual case, which needs no process
            return parents[0]
        return self._clone.git.maybe("merge-base", main, head) or main

    def _kind_of(self, item: IssueRecord, edit: Edit) -> tuple[WorkKind, str]:
        if item.labelled_kind:
            return item.labelled_kind, "by the issue's label"
        if item.role == "undo":
            return "chore", "as a revert is"
        if item.claimed_kind:
            return item.claimed_kind, "as the agent claims"
        if item.author == SCRIBE:
            return "docs", "as lessons are"
        if item.role == "repair":  # what broke main may be no test's matter, and the checks show the repair
            return "chore", "as a repair of the base branch is"
        if not agent_named(item.author or self._config.agent_names[0], self._config).is_model:
            return "chore", "as its agent is a plain command"
        return kind_by_its_files(edit), "going by its files"

    def advance(self, plan: Plan) -> Receipt | None:
        """Starts its job, or collects it. None while that runs."""
        measured, why_not = None, NO_COMMAND * needs_trials(plan.changes, plan.kind)
        failures: tuple[Failure, ...] | None = ()
        if plan.needs_a_job:
            if (measured := self._measurements(plan)) is None:
                return None
            measured, why_not = (None, measured.trouble) if measured.trouble else (measured, "")
        if measured and measured.is_red and (failures := self._failures(plan)) is None:
            return None
        case = Case(
            plan.changes, plan.kind, _request_of(plan.item), measured, why_not, self._config.promoter.allowed_paths
        )
        return replace(
            receipt_for(case, plan.base, plan.head),
            issue=plan.item.issue,
            pr=plan.item.pr,
            base_tree=self._clone.tree_of(plan.base),
            head_tree=self._clone.tree_of(plan.head),
            kind_from=plan.kind_from,
            digest=msgspec.json.encode(Digest(plan.item.pr, plan.head, failures)).decode() if failures else None,
            subject=plan.subject,
        )

    def _failures(self, plan: Plan) -> tuple[Failure, ...] | None:
        """Of a plain run, so that the agent gets the digest that a check would give. None while that runs."""
        assert plan.check
        name = f"evidence-{plan.item.issue}-{plan.subject}-plain"
        check = next((name for name, it in self._config.checks.items() if it == plan.check), STEP)
        state = self._jobs.job(name).state()
        if state == "unstarted":
            self._jobs.start(name, plan.head, {check: plan.check}, f"the tests of PR #{plan.item.pr}")
        if state in ("unstarted", "running"):
            return None
        step, log = self._jobs.finish(name, [check])[check]
        return () if step is None or step.ok else (replace(digest_log(log, check, self._config), url=None),)

    def clear(self, issue: int, apart_from: str = "") -> None:
        """Stops its jobs, and clears away those that have ended."""
        for folder in self._paths.checks.glob(f"evidence-{issue}-*"):
            if apart_from and apart_from in folder.name:
                continue
            if self._jobs.job(folder.name).state() == "running":
                self._jobs.job(folder.name).ask_to_stop()
            else:
                self._jobs.finish(folder.name, [])
                remove_tree(folder)

    def _measurements(self, plan: Plan) -> Measurements | None:
        self.clear(plan.item.issue, apart_from=plan.subject)
        for attempt in range(MOST_ATTEMPTS):
            name = f"evidence-{plan.item.issue}-{plan.subject}-{attempt}"
            state = self._jobs.job(name).state()
            if state == "unstarted":
                self._start(name, plan)
            if state in ("unstarted", "running"):
                return None
            step, log = self._jobs.finish(name, [STEP])[STEP]
            if step and step.ok and (result := job.result_in(read_if_there(log))):
                cache.keep(result.trials, cache.prepared(self._paths.trials))
                self._share_the_pass(plan, result.measurements)
                return result.measurements
        said = one_line(" ".join(decoded(read_if_there(log)[-2000:]).replace("##[error]", "").splitlines()[-3:]), 240)
        was_cut_off = step is None or (step.name != SETUP and step.status in ("killed", "timed_out"))
        if was_cut_off:  # the edit may be what ends it
            return Measurements(dishonest=f"the trials were cut off {MOST_ATTEMPTS} times: {said}")
        cause = "setup failed" if step and step.name == SETUP else "the trials could not be made"
        return Measurements(trouble=f"{cause}: {said}")

    def _share_the_pass(self, plan: Plan, measured: Measurements) -> None:
        assert plan.check
        command = shell_line(plan.check.run)
        if measured.head_passed and without_linters(command) == command:
            self._results.record_pass(self._clone.tree_of(plan.head), plan.check)

    def _start(self, name: str, plan: Plan) -> None:
        assert plan.recipe
        assert plan.check
        folder, trials = self._jobs.job(name).folder, cache.prepared(self._paths.trials)
        folder.mkdir(parents=True, exist_ok=True)
        order = job.Order.of(plan.changes.edit, plan.recipe, plan.kind in NEEDS_PROOF, trials)
        write_atomically(folder / "order", msgspec.msgpack.encode(order))
        # The test command is named only so that the sandbox opens the programs in it.
        argv = (*job.PROGRAM, str(folder / "order"), *argv_of(plan.check.run))
        step = CheckSettings(argv, timeout_seconds=SUITES_A_JOB * plan.recipe.seconds)
        self._jobs.start(name, plan.head, {STEP: step}, f"evidence for PR #{plan.item.pr}", readable=(trials,))


def _request_of(item: IssueRecord) -> str:
    return "\n".join([item.request, *item.notes])
