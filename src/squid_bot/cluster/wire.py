"""What travels between the coordinator and its workers. An order names an agent; it never holds a command."""

from dataclasses import dataclass

from msgspec import Struct

from squid_bot import __version__
from squid_bot.agents.runner import RunReport
from squid_bot.store.work import Run

RUN_WORKFLOW = "SquidRun"
ATTEMPT_ACTIVITY = "squid-attempt"
HANDED_BACK = "HandedBack"  # an attempt that a worker declined, which counts as no failure
PAPERS = ("brief.md", "digest.json", "last-handoff.md", "lessons.md")  # the only files that an order may write


@dataclass(frozen=True)
class Names:
    """On the server."""

    fleet: str

    def run_queue(self, version: str = __version__) -> str:
        """Each version has its own, so that no worker gets an order that it might misread."""
        return f"squid-bot/{self.fleet}/{version}"

    @property
    def presence_queue(self) -> str:
        return f"squid-bot/{self.fleet}/hosts"

    def workflow_id(self, issue: int) -> str:
        return f"{self.fleet}#{issue}"


class Order(Struct, frozen=True):
    run: Run
    papers: dict[str, str]
    max_run_usd: float
    max_run_minutes: float
    checkpoint_seconds: float


class Beat(Struct, frozen=True):
    host: str
    attempt: int
    output_bytes: int = 0
    checkpointed: bool = False


class Result(Struct, frozen=True):
    attempt: int
    commit: str
    report: RunReport
