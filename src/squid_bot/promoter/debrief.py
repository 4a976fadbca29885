"""Takes in an ended run: saves its files, books its cost, and keeps what it left for the future."""

from pathlib import Path

from msgspec.structs import replace

from squid_bot.agents import handoffs
from squid_bot.agents.catalog import agent_named
from squid_bot.agents.local_runner import DISK_WAS_FULL
from squid_bot.agents.outbox import COST, NOTICED, PLAN, Left
from squid_bot.agents.outcome import SERVICE_TROUBLE, Cost
from squid_bot.agents.runner import RunReport
from squid_bot.clock import Clock, duration
from squid_bot.config.schema import Config
from squid_bot.evidence.kinds import KINDS, kind_claimed_in
from squid_bot.promoter import agents
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.judging import is_failure
from squid_bot.promoter.plans import BrokenPlan, plan_of
from squid_bot.promoter.proposals import note_proposals
from squid_bot.promoter.publisher import Lessons
from squid_bot.redaction import redact
from squid_bot.store.launching import AgentStanding
from squid_bot.store.scorecard import RUN_ENDED
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run
from squid_bot.text import within

ABANDONED = "its issue no longer wants it"


class Debrief:
    def __init__(
        self, config: Config, store: Store, history: EditHistory, lessons: Lessons, folder: Path, clock: Clock
    ) -> None:
        self._config = config
        self._store = store
        self._history = history
        self._lessons = lessons
        self._handoff_folder = folder
        self._clock = clock

    def take_in(self, item: IssueRecord, run: Run, report: RunReport) -> Run:
        """Once the run is stored as ended, all of this has been done."""
        by_model, left = agent_named(run.agent, self._config).is_model, Left.parse(report.outbox)
        is_free = not by_model and (report.outcome.kind == "done" or not run.is_paid)
        is_free &= COST not in report.outbox  # if that cannot be read, the cost is unknown
        run, cost = self._ended(run, report), report.outcome.cost or (Cost(0) if is_free else None)
        if run.outcome == "interrupted" and report.outcome.had_no_reply:  # so its new session may not be on disk
            run, cost = replace(run, session=run.resumes), cost or Cost(0, estimated=True)
        run = _priced(run, cost)
        if run.task.kind != "review":
            run = self._with_handoff(item, replace(run, question=left.question), report, left)
            handoffs.file_away(run, self._handoff_folder)
            run = _with_its_plan(item, run, report.outbox.get(PLAN), left.proposal)
        # An agent cannot shed an objection by calling its work something else.
        claims = (item.claimed_kind, kind_claimed_in(left.proposal) if not run.task.is_read_only else None)
        claimed = next((kind for kind in KINDS if kind in claims), None)
        self._lessons.learn(left.lessons, run.start.base)
        with self._store.transaction():
            proposal, plan = left.proposal or item.proposal, item.plan if run.task.kind == "review" else run.plan
            self._store.items.put(replace(item, proposal=proposal, claimed_kind=claimed, plan=plan))
            note_proposals(self._store, item.issue, report.outbox.get(NOTICED, ""), self._clock.now())
            self._log(run, report.asleep_seconds)
            standing = self._store.agents.get(run.agent) or AgentStanding(run.agent)
            standing = agents.after_run(standing, report.outcome, run.started_at, self._clock.now())
            self._store.agents.put(replace(standing, as_of=run.ended_at or 0))
            was_called_off = run.outcome == "interrupted" or run.stopped_for == ABANDONED
            if run.outcome not in SERVICE_TROUBLE and not was_called_off and run.detail != DISK_WAS_FULL:
                self._store.controls.count_run(failed=is_failure(run, by_model))
            return self._store.runs.put(run)

    def _ended(self, run: Run, report: RunReport) -> Run:
        outcome = report.outcome
        if run.was_interrupted and outcome.kind in ("killed", "failed"):  # programs answer a signal in many ways
            is_spoiled = outcome.spoiled and outcome.kind == "killed"
            outcome = replace(outcome, kind="interrupted", detail=run.stopped_for, spoiled=is_spoiled)
        elif run.stopped_for and outcome.kind == "killed":
            outcome = replace(
                outcome, kind="killed" if run.stopped_for == ABANDONED else "timed_out", detail=run.stopped_for
            )
        return replace(
            run,
            ended_at=report.ended_at or self._clock.now(),
            outcome=outcome.kind,
            detail=redact(outcome.detail),
            hint=outcome.hint,
            message=redact(outcome.message[-8000:]),
            session=outcome.session,
            host=report.host,
            tree=run.start.tree if run.task.is_read_only else report.tree,
            spoiled=outcome.spoiled,
            objections=report.objections,
        )

    def _with_handoff(self, item: IssueRecord, run: Run, report: RunReport, left: Left) -> Run:
        commit = self._history.save(run, self._history.assess(run, run.tree or report.tree))
        earlier = self._store.runs.get(run.task.continues) if run.task.continues else None
        changed = self._history.changed_between(run.start.tree, report.tree)
        facts = handoffs.RunFacts(commit, changed, report.last_edit_at, report.last_steps, report.worktree, item.branch)
        handoff = handoffs.conclude(run, left.handoff, earlier.handoff if earlier else None, facts)
        words = {name: redact(within(getattr(handoff, name), 4000)) for name in ("summary", "blockers", "next_step")}
        return replace(run, handoff=replace(handoff, **words))

    def _log(self, run: Run, asleep_seconds: float) -> None:
        seconds = max(0.0, (run.ended_at or 0) - run.started_at - asleep_seconds)
        cost = _cost_in_words(run)
        complaint = run.detail if run.exited_with_error else ""
        outcome, place = (run.outcome or "").replace("_", " "), run.host and f"on {run.host}"
        facts = ", ".join(filter(None, [outcome, complaint, duration(seconds), cost, place]))
        level = run.handoff.level if run.handoff else None
        data = {"agent": run.agent, "outcome": run.outcome, "usd": run.usd, "estimated": run.estimated, "level": level}
        data |= {"task": run.task.kind, "budget": run.budget_usd}
        self._store.ledger.add(
            RUN_ENDED, run.issue, f"#{run.issue} run {run.id} ended: {facts}", seconds=seconds, host=run.host, **data
        )


def _with_its_plan(item: IssueRecord, run: Run, file: str | None, proposal: str) -> Run:
    run = replace(run, plan=item.plan)
    if run.outcome != "done" or run.question or item.role != "work":
        return run
    try:
        return replace(run, plan=plan_of(item, run, file, proposal))
    except BrokenPlan as flaw:
        return replace(run, plan_flaw=redact(str(flaw)))


def _priced(run: Run, cost: Cost | None) -> Run:
    """A resumed session reports its total, so only the difference is this run's."""
    if cost is None:
        return run
    usd = cost.beyond(run.session_usd)
    return replace(run, usd=usd, session_usd=run.session_usd + usd, estimated=cost.estimated)


def _cost_in_words(run: Run) -> str:
    if run.usd is None:
        return f"cost unknown, counted as ${run.budget_usd:.2f}" if run.budget_usd else "cost unknown"
    if run.estimated:
        return f"about ${run.usd:.2f}"
    return f"${run.usd:.2f}" if run.usd else ""
