"""What each repository uses of the box: workers, the day's money and the agents' accounts.

Each keeps its share in a small file, which it alone writes and all the others read. So separate daemons obey one set of
caps, and a repository whose database is locked or damaged holds up no other.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from squid_bot.clock import MINUTE, Clock, start_of_day
from squid_bot.config.fleet_file import FleetCaps
from squid_bot.config.paths import FleetPaths, StatePaths
from squid_bot.config.source import home
from squid_bot.files import locked, read_if_there, write_atomically
from squid_bot.fleet.loop_locks import PROMOTER, is_heard_from
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.job import Job
from squid_bot.store.launching import AgentStanding

STARTING, REPAIR, URGENT, USUAL = range(-1, 3)  # who goes first
CLAIM_SECONDS = 2 * MINUTE  # a daemon that waits renews its claim far more often
STARTING_SECONDS = 3  # for a first reading, before which nobody knows what is urgent


class Claim(NamedTuple):
    """To the next launch. The least goes first, so among equals that is whoever launched longest ago."""

    rank: int
    last_launch_at: float
    name: str


class Going(NamedTuple):
    account: str
    started_at: float


class Share(Struct, frozen=True):
    day: float = 0  # its start
    spent: float = 0
    overshoot: float = 0
    reserved: float = 0  # for runs that are going
    kept: float = 0  # for reviews
    runs: tuple[Going, ...] = ()
    last_launch_at: float = 0
    claim: Claim | None = None
    claimed_until: float = 0
    agents: dict[str, AgentStanding] = {}  # by account


@dataclass(frozen=True)
class Others:
    """The other repositories' shares, together."""

    spent: float = 0
    overshoot: float = 0
    reserved: float = 0
    kept: float = 0
    runs: tuple[Going, ...] = ()
    last_launch_at: float = 0
    first_claim: Claim | None = None
    agents: Mapping[str, AgentStanding] = field(default_factory=dict)  # the newest word on each account


class Shares:
    def __init__(self, own: StatePaths | None, caps: FleetCaps, clock: Clock) -> None:
        self.caps = caps
        self._clock = clock
        self._paths = FleetPaths()
        self._own = self._paths.shares / own.root.name if own else None
        self.bell = Bell(self._paths.launch_bell)

    def deciding(self) -> AbstractContextManager[object]:
        """Reading the others and publishing a launch are one step, or two could take the last worker."""
        return locked(self._paths.launch_lock) if self.caps.are_contested else nullcontext()

    def own(self) -> Share:
        return _read(self._own) if self._own else Share()

    def others(self) -> Others:
        now = self._clock.now()
        files = (path for path in self._paths.shares.glob("[!.]*") if path != self._own)
        shares = [_as_it_stands(_read(path), path.name, now) for path in files]
        standings = sorted((pair for it in shares for pair in it.agents.items()), key=lambda pair: pair[1].as_of)
        return Others(
            spent=sum(it.spent for it in shares),
            overshoot=sum(it.overshoot for it in shares),
            reserved=sum(it.reserved for it in shares),
            kept=sum(it.kept for it in shares),
            runs=tuple(run for it in shares for run in it.runs),
            last_launch_at=max((it.last_launch_at for it in shares if it.last_launch_at <= now), default=0),
            first_claim=min((it.claim for it in shares if it.claim and now < it.claimed_until), default=None),
            agents=dict(standings),
        )

    def publish(self, share: Share) -> None:
        """The others are woken, unless a claim has only been renewed."""
        assert self._own
        if share != (before := self.own()):
            self._paths.shares.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._own, msgspec.json.encode(share))
            if msgspec.structs.replace(before, claimed_until=share.claimed_until) != share:
                self.bell.ring()

    def claim_the_start(self) -> None:
        if self.caps.are_contested:
            until = self._clock.now() + STARTING_SECONDS
            self.publish(msgspec.structs.replace(self.own(), claim=Claim(STARTING, 0, ""), claimed_until=until))

    def give_up_claim(self) -> None:
        if (own := self.own()).claim:
            self.publish(msgspec.structs.replace(own, claim=None, claimed_until=0))


def _read(path: Path) -> Share:
    """One that is damaged is written afresh in its repository's next turn."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(read_if_there(path) or b"{}", type=Share)
    return Share()


def _as_it_stands(share: Share, state: str, now: float) -> Share:
    """Runs outlive their daemon. One that has ended frees its worker, and costs its budget until it is collected."""
    is_old = share.day != start_of_day(now)
    if is_old:
        share = msgspec.structs.replace(share, spent=0, overshoot=0)
    is_starting = share.claim is not None and share.claim.rank == STARTING and now < share.claimed_until
    if not (share.runs or share.claim or share.kept):
        return share
    paths = StatePaths(Path(home(), state))
    if is_heard_from(paths, PROMOTER):
        return share
    alive = sum(Job(folder).is_alive() for folder in paths.runs.glob("*")) if share.runs else 0
    if not alive and (is_old or not is_starting):  # nobody is about to collect them, so nobody should wait for that
        share = msgspec.structs.replace(share, spent=0 if is_old else share.spent + share.reserved, reserved=0)
    claim = share.claim if is_starting else None
    return msgspec.structs.replace(share, runs=share.runs[:alive], kept=0, claim=claim)
