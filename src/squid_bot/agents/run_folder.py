"""The files of one run."""

from pathlib import Path

import msgspec
from msgspec import Struct

from squid_bot.agents.agent import Agent
from squid_bot.agents.outcome import Cost
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import AgentSettings
from squid_bot.files import read_if_there, read_untrusted, tail
from squid_bot.jobs.job import Job
from squid_bot.text import clean, decoded

AGENT_STEP = "editor"  # as runs in flight have it
MOST_OUTBOX_FILES = 16
MOST_OUTBOX_BYTES = 32_000  # of each


class RunTerms(Struct, frozen=True):
    """What the run's own process must know."""

    agent: str
    settings: AgentSettings
    budget_usd: float
    session_usd: float  # what the session that it resumes had cost
    home: str | None  # if it is confined


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.job = Job(self.path)
        self.brief = self.path / "brief.md"
        self.digest = self.path / "digest.json"
        self.notice = self.path / "notice.txt"
        self.terms = self.path / "terms.json"
        self.spent = self.path / "spent.json"
        self.cancel = self.path / "cancel"
        self.output = self.path / "output.log"
        self.errors = self.path / "errors.log"
        self.outbox = self.path / "outbox"  # the only part that the agent may write

    @classmethod
    def of(cls, paths: StatePaths, run_id: int) -> "RunFolder":
        return cls(paths.runs / str(run_id))

    def metered(self) -> Cost | None:
        cost: Cost | None = msgspec.json.decode(read_if_there(self.spent) or b"null", type=Cost | None)
        return cost

    def read_outbox(self) -> dict[str, str]:
        if self.outbox.is_symlink() or not self.outbox.is_dir():
            return {}
        paths = sorted(self.outbox.iterdir())[:MOST_OUTBOX_FILES]
        contents = {clean(path.name): read_untrusted(path, MOST_OUTBOX_BYTES) for path in paths}
        return {name: decoded(content) for name, content in contents.items() if content is not None}

    def last_steps(self, agent: Agent, count: int) -> list[str]:
        lines = tail(self.output).splitlines()[-20 * count :]
        whole = (line for line in lines if not agent.is_model or line.startswith("{"))
        return [text for line in whole for text in agent.readable(line) if text.strip()][-count:]
