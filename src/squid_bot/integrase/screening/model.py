"""What screening knows. Results belong to trees, so they stay true however a tree comes to be main's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from squid_bot.triage.model import Digest, Failure


class BatchLink(Struct, frozen=True):
    """Main with the first few pull requests of a batch merged in. A chain's first link is main alone."""

    commit: str
    tree: str
    number: int = 0  # the pull request that this link adds
    head: str = ""


class Blame(Struct, frozen=True):
    number: int
    head: str
    at: float
    digest: Digest


@dataclass(frozen=True)
class Screen:
    """The facts that the merge policy needs."""

    tip_since: float  # no later than this, main's tip became its tip
    cleared: tuple[BatchLink, ...] = ()  # verified on main as it stands, in the order in which they must merge
    blames: Mapping[int, Blame] = field(default_factory=dict)
    main_failures: tuple[Failure, ...] = ()  # of `verify` on main alone
    main_failed_at: str | None = None  # the commit that those were seen on
    has_priority: bool = False  # the batch has had to start over, so no other merge may move main under it
    trouble: str | None = None  # why `verify` cannot run
