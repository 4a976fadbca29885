"""What governs launches: the owner's controls, each agent's standing with its service, and the gate's last word."""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import Clock, local_time
from squid_bot.store.database import Database
from squid_bot.store.ledger import Ledger
from squid_bot.store.states import Cause, EndedBy
from squid_bot.store.table import Cell, Table

MAX_FAILURES_IN_A_ROW = 4


class Gate(Struct, frozen=True):
    """Why nothing launches, as of the last launching turn."""

    cause: Cause | None = None  # None while launches are allowed
    reason: str = ""
    until: float | None = None
    paused: bool = False  # as opposed to simply full
    starved_since: float | None = None  # since when work has been queued with nothing running

    def is_ended_by(self, what: EndedBy) -> bool:
        return self.cause is not None and self.cause.ended_by == what

    def described(self) -> str:
        return f"{self.reason}, until {local_time(self.until)}" if self.paused and self.until else self.reason


class Permit(Struct, frozen=True):
    """The gate's leave for one run."""

    agent: str
    budget_usd: float | None = None  # None if its agent costs nothing
    is_paid: bool = False


class AgentStanding(Struct, frozen=True):
    name: str
    trouble: str | None = None  # an outcome such as "usage_limit"; stays until a run goes well
    reason: str = ""
    until: float = 0  # after this, one run may try
    setbacks: int = 0
    windows: tuple[tuple[float, float], ...] = ()  # of its subscription: the share used, and when it resets
    as_of: float = 0  # of two repositories' words on one account, the newer holds


class Host(Struct, frozen=True):
    """A worker's box, as it last described itself. Other versions read this too, so fields may only be added."""

    name: str
    version: str
    verdict: str = ""
    capacity: int = 0
    running: int = 0
    agents: tuple[str, ...] = ()
    seen_at: float = 0


class Hosts(Struct, frozen=True):
    hosts: tuple[Host, ...] = ()


class Control(Struct, frozen=True):
    paused: bool = False
    workers: int | None = None  # in place of `max_workers`
    failures_in_a_row: int = 0
    snoozed_until: float = 0  # the owner said to keep waiting

    def workers_or(self, configured: int) -> int:
        return configured if self.workers is None else self.workers


class Controls:
    """The owner's switches, for the command line and the phone alike."""

    def __init__(self, database: Database, ledger: Ledger, agents: Table[AgentStanding], clock: Clock) -> None:
        self._clock = clock
        self._agents = agents
        self._database = database
        self._ledger = ledger
        self._cell = Cell(database, "control", Control)

    def get(self) -> Control:
        return self._cell.get()

    def pause(self) -> None:
        self._change("the owner paused launches", paused=True)

    def resume(self, despite_limits: bool = False) -> None:
        """Also lets each agent in trouble make one trial at once, as the owner may have mended its account."""
        with self._database.transaction():
            self._change("the owner resumed launches", paused=False, failures_in_a_row=0, snoozed_until=0)
            for standing in self._agents.all():
                if despite_limits:
                    self._agents.put(replace(standing, until=0, windows=(), as_of=self._clock.now()))
                elif standing.trouble != "usage_limit":
                    self._agents.put(replace(standing, until=0, setbacks=0, as_of=self._clock.now()))

    def snooze(self, until: float) -> None:
        self._change(None, snoozed_until=until)

    def set_workers(self, count: int | None) -> None:
        """None goes back to the config's number."""
        self._change(f"the owner set the workers to {'the default' if count is None else count}", workers=count)

    def count_run(self, failed: bool) -> None:
        with self._database.transaction():
            self._change(None, failures_in_a_row=self.get().failures_in_a_row + 1 if failed else 0)

    def _change(self, event: str | None, **changes: object) -> None:
        with self._database.transaction():
            self._cell.put(replace(self.get(), **changes))
            if event:
                self._ledger.add("control", None, event)
