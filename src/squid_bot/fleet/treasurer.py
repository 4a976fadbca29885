"""Gathers what the budget's rules need, and gives a run its permit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE, agent_named, reviewer_of
from squid_bot.clock import start_of_day
from squid_bot.config.fleet_file import FleetCaps
from squid_bot.config.schema import Config
from squid_bot.fleet import budget
from squid_bot.fleet.budget import Purse
from squid_bot.fleet.shares import Others
from squid_bot.store.launching import Permit
from squid_bot.store.scorecard import RUN_ENDED, charge_of
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run

RUNS_REMEMBERED = 60


class Treasurer:
    """As of one moment. It must be made after the runs were read, so that one that ends meanwhile is counted."""

    def __init__(
        self,
        config: Config,
        store: Store,
        items: Sequence[IssueRecord],
        going: Sequence[Run],
        permits: Mapping[int, Permit],
        caps: FleetCaps,
        others: Others,
        now: float,
    ) -> None:
        self._config = config
        self._items = items
        budgets = {issue: permit.budget_usd for issue, permit in permits.items()}
        budgets |= {run.issue: run.budget_usd for run in going}
        self._in_hand = budgets.keys()
        today = [event.data for event in store.ledger.of_kind(RUN_ENDED, start_of_day(now))]
        self._recent = [event.data for event in store.ledger.last_of_kind(RUN_ENDED, RUNS_REMEMBERED)]
        priced = [run for run in self._recent if run["usd"] and run["outcome"] in ("done", "over_budget")]
        self.purse = Purse(
            config.promoter,
            spent=sum(map(charge_of, today)),
            overshoot=sum(max(0, charge_of(run) - run["budget"]) for run in today if run.get("budget")),
            reserved=sum(filter(None, budgets.values())),
            edits=[run["usd"] for run in priced if run.get("task") not in ("review", None)],
            reviews=[run["usd"] for run in priced if run.get("task") == "review"],
        )
        self._purses = [
            self.purse,
            *([_of_the_fleet(self.purse, caps.max_day_usd, others)] if caps.max_day_usd else ()),
        ]

    @property
    def tightest(self) -> Purse:
        return min(self._purses, key=lambda purse: purse.left - purse.kept_elsewhere)

    @property
    def is_spent(self) -> bool:
        return any(purse.spent >= purse.settings.max_day_usd for purse in self._purses)

    @property
    def kept_for_reviews(self) -> float:
        return self.purse.for_one_review * sum(self._is_begun(it) and self._awaits_a_review(it) for it in self._items)

    def permit_for(self, item: IssueRecord, agent: str, free_workers: int) -> Permit | None:
        """None if the day's money does not allow it."""
        costs = [run["usd"] for run in self._recent if run["agent"] == agent]
        is_paid = agent_named(agent, self._config).is_model or any(usd != 0 for usd in costs)
        others = [other for other in self._items if other.issue != item.issue and self._is_begun(other)]
        reviews = sum(map(self._awaits_a_review, others))
        with_its_own = reviews + (reviewer_of(self._config, item.agent) == "agent")
        if agent == SCRIBE:
            return None if self.is_spent else Permit(agent)

        def out_of(purse: Purse) -> float | None:
            if not is_paid:
                return budget.for_a_command(purse, with_its_own, free_workers)
            if item.task.kind == "review":
                return budget.for_a_review(purse, reviews)
            is_new = item.run is None and item.role != "repair"
            return budget.for_an_edit(purse, with_its_own, free_workers, keeps_a_fix=is_new and bool(others))

        usd = min(out_of(purse) or 0 for purse in self._purses)
        return Permit(agent, usd, is_paid) if usd else None

    def _is_begun(self, item: IssueRecord) -> bool:
        is_parked = item.state.is_parked or item.unlabelled_at is not None
        return item.issue in self._in_hand or (item.run is not None and not is_parked)

    def _awaits_a_review(self, item: IssueRecord) -> bool:
        """One that is going has its money already."""
        if reviewer_of(self._config, item.agent) != "agent" or item.role == "lessons":
            return False
        if item.state == IssueState.IN_PR:
            return item.seen_head not in (item.reviewed_head, item.approved_head)
        return not (item.task.kind == "review" and item.issue in self._in_hand)


def _of_the_fleet(own: Purse, max_day_usd: float, others: Others) -> Purse:
    return with_changes(
        own,
        settings=replace(own.settings, max_day_usd=max_day_usd),
        spent=own.spent + others.spent,
        overshoot=own.overshoot + others.overshoot,
        reserved=own.reserved + others.reserved,
        kept_elsewhere=others.kept,
        is_the_fleets=True,
    )
