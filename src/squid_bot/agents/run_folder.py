"""The files of one run."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from squid_bot.agents.agent import Agent, tail
from squid_bot.config.paths import StatePaths
from squid_bot.jobs.job import Job
from squid_bot.text import clean, decoded

MOST_OUTBOX_FILES = 16
MOST_OUTBOX_BYTES = 32_000  # of each


class RunFolder:
    def __init__(self, paths: StatePaths, run_id: int) -> None:
        self.path = paths.runs / str(run_id)
        self.job = Job(self.path)
        self.brief = self.path / "brief.md"
        self.digest = self.path / "digest.json"
        self.notice = self.path / "notice.txt"
        self.output = self.path / "output.log"
        self.errors = self.path / "errors.log"
        self.outbox = self.path / "outbox"  # the only part that the agent may write

    def read_outbox(self) -> dict[str, str]:
        """Plain files only: a link could point at something that the agent may not read itself."""
        if self.outbox.is_symlink() or not self.outbox.is_dir():
            return {}
        return dict(entry for path in sorted(self.outbox.iterdir())[:MOST_OUTBOX_FILES] for entry in _plain_file(path))

    def last_steps(self, agent: Agent, count: int) -> list[str]:
        lines = tail(self.output).splitlines()[-20 * count :]
        whole = (line for line in lines if not agent.is_model or line.startswith("{"))
        return [text for line in whole for text in agent.readable(line) if text.strip()][-count:]


def _plain_file(path: Path) -> Iterator[tuple[str, str]]:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                yield clean(path.name), decoded(file.read(MOST_OUTBOX_BYTES))
    except OSError:
        return
