"""One repository's side of sharing the box: whose turn it is, and what it and the others tell each other."""

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from squid_bot.agents.catalog import agent_named, flaw_in_name
from squid_bot.clock import Clock, start_of_day
from squid_bot.config.schema import Config
from squid_bot.fleet.shares import CLAIM_SECONDS, REPAIR, URGENT, USUAL, Claim, Going, Others, Share, Shares
from squid_bot.fleet.treasurer import Treasurer
from squid_bot.store.launching import AgentStanding
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord


class Sharing:
    def __init__(self, name: str, config: Config, store: Store, shares: Shares, clock: Clock) -> None:
        self.shares = shares
        self._name = name
        self._config = config
        self._store = store
        self._clock = clock
        self.account_of = cache(self._account_of)

    def _account_of(self, agent: str) -> str:
        """A command has no login, and an agent may have left the config."""
        found = None if flaw_in_name(agent, self._config) else agent_named(agent, self._config)
        return found.account if found and found.is_model else f"{self._name}/{agent}"

    def standing_of(self, agent: str, others: Others) -> AgentStanding:
        own, theirs = self._store.agents.get(agent) or AgentStanding(agent), others.agents.get(self.account_of(agent))
        return replace(theirs, name=agent) if theirs and theirs.as_of > own.as_of else own

    def adopt_standings(self) -> None:
        """So that its status, its questions and `resume` know of a limit that another repository has met."""
        others = self.shares.others()
        for agent in (*self._config.agent_names, *self._config.reviewer_names) if others.agents else ():
            standing = self.standing_of(agent, others)
            if standing.as_of and standing != self._store.agents.get(agent):
                with self._store.transaction():
                    self._store.agents.put(self.standing_of(agent, others))

    def claim(self, ready: Sequence[IssueRecord], last_launch_at: float) -> Claim | None:
        if not (ready and self.shares.caps.are_contested):
            return None
        return Claim(min(map(self._rank_of, ready)), last_launch_at, self._name)

    def _rank_of(self, item: IssueRecord) -> int:
        is_urgent = item.tier == 0 and len(self._config.promoter.tiers) > 1
        return REPAIR if item.role == "repair" else URGENT if is_urgent else USUAL

    def ramp_starts_at(self, last_launch_at: float, others: Others) -> float:
        """Where nobody takes turns, a busy neighbour could put it off for ever."""
        return max(last_launch_at, others.last_launch_at) if self.shares.caps.are_contested else last_launch_at

    def yields_to(
        self, ready: Sequence[IssueRecord], is_a_review: bool, last_launch_at: float, others: Others
    ) -> str | None:
        """A review has had its money kept for it, so only more urgent work goes before one."""
        own, theirs = self.claim(ready, 0 if is_a_review else last_launch_at), others.first_claim
        return theirs.name if own and theirs and theirs < own else None

    def publish(self, treasurer: Treasurer, going: Sequence[Going], last_launch_at: float, claim: Claim | None) -> None:
        now, purse = self._clock.now(), treasurer.purse
        share = Share(
            day=start_of_day(now),
            spent=purse.spent,
            overshoot=purse.overshoot,
            reserved=purse.reserved,
            kept=treasurer.kept_for_reviews,
            runs=tuple(going),
            last_launch_at=last_launch_at,
            claim=claim,
            claimed_until=now + CLAIM_SECONDS if claim else 0,
            agents={self.account_of(it.name): it for it in self._store.agents.all()},
        )
        self.shares.publish(share)
