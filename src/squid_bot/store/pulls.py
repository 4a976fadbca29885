"""What integrase knows about each pull request: its last verdict, and the writes made for its current head."""

from msgspec import Struct, field

from squid_bot.store.states import PullState


class RerunRequest(Struct, frozen=True):
    attempt: int  # the attempt that had failed
    at: float


class Refusal(Struct, frozen=True):
    """A write that the forge would not make."""

    action: str  # the decision's state
    reason: str
    at: float
    of_token: bool = False  # for want of a permission
    passing: bool = False  # the forge only waits for a check
    circumstances: str = ""  # stands for all that could have caused it, so it lapses when any of that changes


class PullRecord(Struct, frozen=True):
    """Starts afresh with each new head."""

    number: int
    title: str
    head: str
    head_seen_at: float
    state: PullState = PullState.NEW
    reason: str = ""
    since: float = 0  # when it entered this state
    patience: float | None = None  # how long it may stay in it before the owner is asked
    common_cause: str | None = None  # of a wait that others share, so that the owner is asked once for all
    snoozed_until: float = 0  # the owner said to keep waiting
    digest: str | None = None  # JSON, while the state is needs-fix
    report: str = ""  # the same for reading
    commented: bool = False
    conflicted: bool = False  # as last known
    marks: tuple[str, ...] = ()  # the bot's labels that this head has earned
    retriggered_at: float | None = None
    redrafting: bool = False  # we have made it a draft again, and have yet to release it
    reruns: dict[int, RerunRequest] = field(default_factory=dict)  # by workflow run
    forgiven_reruns: dict[int, int] = field(default_factory=dict)  # those before the owner's "try again"
    blamed_on_main: tuple[int, ...] = ()  # job ids
    update_requested_at: float | None = None
    first_in_line: bool = False  # it was updated in order to merge, so no other does meanwhile
    approved_at_update: bool = False
    update_onto: str | None = None  # main's tip when our update was asked for. The head that it makes holds that
    updated_from: str | None = None  # the head before this one, when this one is our own branch update
    inherits_approval: bool = False
    dispatch_requested_at: float | None = None
    dispatched: bool = False  # the forge confirmed it
    was_enqueued: bool = False
    refused: Refusal | None = None
    joins_batch: bool = False  # its checks are to be run together with others'
    covered_by: str = ""  # the pass on which it merges

    @property
    def live(self) -> bool:
        return self.state not in (PullState.MERGED, PullState.CLOSED)


class Dependencies(Struct, frozen=True):
    """Set with `integrase-bot add --after`."""

    number: int
    after: tuple[int, ...]


class Withheld(Struct, frozen=True):
    """Set with `integrase-bot drop`, which may come before the fleet has approved its pull request."""

    number: int


class MainRecord(Struct, frozen=True):
    health: str = "unknown"
    runs_checks: bool = False
    unverified_merges: tuple[str, ...] = ()  # the commits that are newer than main's last result
    awaited: tuple[str, ...] = ()  # the required checks that have been seen here; others run only on pull requests
    seen: tuple[str, ...] = ()  # its recent commits, including any that it has since dropped
    recovered_at: float = 0  # when it last turned green after being red
    name: str = ""
