"""GitHub's two kinds of rate limit, and the reserve that is kept for merging."""

from collections import deque
from typing import NamedTuple

import httpx

from squid_bot.clock import HOUR, MINUTE, Clock, local_time
from squid_bot.errors import ServiceError
from squid_bot.forge.protocol import Rationed

RESERVE = 0.05  # of each hourly quota
WRITES_A_MINUTE = 60  # GitHub allows 80
REST, GRAPHQL = "REST", "GraphQL"


class Balance(NamedTuple):
    limit: int
    remaining: int
    resets_at: float


class Quota:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._balances: dict[str, Balance] = {}
        self._slowed_until = 0.0
        self._slowdowns = 0
        self._writes: deque[float] = deque(maxlen=WRITES_A_MINUTE)

    @property
    def low(self) -> bool:
        return any(map(self._in_reserve, list(self._balances)))

    def admit(self, pool: str, for_merging: bool, write: bool) -> None:
        """Raises rather than send what GitHub would refuse: carrying on through a limit risks a ban."""
        if self._clock.now() < self._slowed_until:
            raise self._slowed()
        if self._in_reserve(pool) and self._balances[pool].remaining == 0:
            raise self._used_up(pool)
        if self._in_reserve(pool) and not for_merging:
            reset = local_time(self._balances[pool].resets_at)
            raise Rationed(f"GitHub's hourly {pool} quota is nearly used up; until {reset} the rest is kept for merges")
        if write:
            self._pace()

    def note(self, pool: str, response: httpx.Response) -> None:
        """Enterprise servers may have no limits, and then send none of these headers."""
        figures = [response.headers.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if all(figure.isdecimal() for figure in figures):
            self._balances[pool] = Balance(*map(int, figures))

    def served(self) -> None:
        self._slowdowns = 0

    def refusal(self, pool: str, response: httpx.Response) -> ServiceError:
        """The error for a reply that says a limit was hit."""
        asked = response.headers.get("retry-after", "")
        if not asked and self._in_reserve(pool) and self._balances[pool].remaining == 0:
            return self._used_up(pool)
        pause = int(asked) if asked.isdecimal() else min(MINUTE * 2**self._slowdowns, HOUR)
        self._slowed_until, self._slowdowns = self._clock.now() + pause, self._slowdowns + 1
        return self._slowed()

    def _in_reserve(self, pool: str) -> bool:
        balance = self._balances.get(pool)
        return bool(balance and self._clock.now() < balance.resets_at and balance.remaining <= balance.limit * RESERVE)

    def _used_up(self, pool: str) -> ServiceError:
        limit, _, resets_at = self._balances[pool]
        return ServiceError(
            f"GitHub's hourly {pool} quota of {limit} is used up, and resets at {local_time(resets_at)}. "
            "All of this account's tokens share it; the token itself is fine.",
            retry_at=resets_at + 1,
        )

    def _slowed(self) -> ServiceError:
        until = self._slowed_until
        return ServiceError(f"GitHub's secondary rate limit asks for a pause until {local_time(until)}", retry_at=until)

    def _pace(self) -> None:
        if len(self._writes) == WRITES_A_MINUTE:
            self._clock.sleep(max(0, self._writes[0] + MINUTE - self._clock.awake()))
        self._writes.append(self._clock.awake())
