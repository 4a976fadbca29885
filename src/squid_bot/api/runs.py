"""What the agent did, or is doing, on one issue."""

from collections.abc import Iterator
from pathlib import Path

from squid_bot.agents.agent import Agent, Ended
from squid_bot.agents.catalog import agent_named
from squid_bot.agents.command import CommandAgent
from squid_bot.agents.outcome import Cost
from squid_bot.agents.run_folder import RunFolder
from squid_bot.clock import local_time
from squid_bot.config.schema import AgentSettings
from squid_bot.errors import Refused, UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.jobs.job import Job
from squid_bot.jobs.logs import new_lines
from squid_bot.store.work import Run
from squid_bot.text import decoded

FOLLOW_SECONDS = 0.2


class RunQueries:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def of(self, number: int) -> list[Run]:
        """Of an issue, or of its pull request."""
        store = self._repository.store
        if (item := store.item_for(number)) is None:
            self._repository.forge.state_of(number)  # an unknown number ends here
        if item is None or not (runs := store.runs.on(str(item.issue))):
            lately = " lately" if item and not item.live else ""  # its runs may have been pruned
            raise Refused(f"no agent has run on #{number}{lately}; `squid-bot why {number}` says why")
        return runs

    def last_with_a_handoff(self, number: int | None) -> Run:
        store = self._repository.store
        item = store.item_for(number) if number else None
        runs = (store.runs.on(str(item.issue)) if item else []) if number else store.runs.all()
        if run := next((run for run in reversed(runs) if run.handoff), None):
            return run
        raise Refused(f"no run has left a handoff{f' on #{number}' if number else ''}")

    def cost_so_far(self, run_id: int) -> Cost | None:
        run, folder = self._repository.store.runs.get(run_id), RunFolder.of(self._repository.paths, run_id)
        so_far = Ended(0, folder.output, folder.errors, self._repository.clock.now())
        return agent_of(run, self._repository).outcome(so_far).cost if run and folder.output.exists() else None

    def written(self, run: Run) -> int:
        """How many bytes its logs have, which tells cheaply whether the transcript has changed."""
        return sum(log.stat().st_size for log in RunFolder.of(self._repository.paths, run.id).path.glob("*.log"))

    def transcript(self, run: Run, follow: bool = False) -> Iterator[str]:
        return _transcript(self._repository, run, follow)


def heading(run: Run) -> str:
    ending = f"{run.outcome.replace('_', ' ')} ({run.detail})" if run.outcome else "no result yet"
    return f"run {run.id}: {run.task.kind} by {run.agent}, started {local_time(run.started_at)}, {ending}"


def agent_of(run: Run, repository: Repository) -> Agent:
    try:
        return agent_named(run.agent, repository.config)
    except UsageError:  # the agent has since left the config
        return CommandAgent(run.agent, AgentSettings())


def _transcript(repository: Repository, run: Run, follow: bool) -> Iterator[str]:
    folder, agent = RunFolder.of(repository.paths, run.id), agent_of(run, repository)
    if run.host:
        yield f"It is on {run.host}, whose worker keeps the log. `squid-bot handoff show {run.issue}` has its summary."
    while follow and folder.job.state() == "running" and not folder.output.exists():
        repository.clock.sleep(FOLLOW_SECONDS)
    yield from _labelled("setup", folder.path / "setup.log", repository)
    for line in _lines(folder.output, repository, folder.job if follow else None):
        yield from agent.readable(line)
    if run.outcome != "done":
        yield from _lines(folder.errors, repository, None)
    yield from _labelled("before_commit", folder.path / "before_commit.log", repository)
    yield from _labelled("squid-bot", folder.path / "runner.log", repository)


def _labelled(source: str, path: Path, repository: Repository) -> Iterator[str]:
    """So that nothing else passes for the agent's words."""
    return (f"[{source}] {line}" for line in _lines(path, repository, None))


def _lines(path: Path, repository: Repository, writer: Job | None) -> Iterator[str]:
    """Whole lines, for as long as `writer` may add more."""
    if not path.exists():
        return
    with path.open("rb") as file:
        while True:
            growing = writer is not None and writer.state() == "running"
            yield from (decoded(line).rstrip("\r\n") for line in new_lines(file, is_complete=not growing))
            if not growing:
                return
            repository.clock.sleep(FOLLOW_SECONDS)
