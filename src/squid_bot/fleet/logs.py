"""What the agent did, or is doing, on one issue."""

from collections.abc import Iterator
from pathlib import Path

from squid_bot.agents.agent import Agent
from squid_bot.agents.catalog import agent_named
from squid_bot.agents.command import CommandAgent
from squid_bot.agents.run_folder import RunFolder
from squid_bot.clock import local_time
from squid_bot.config.schema import AgentSettings
from squid_bot.errors import Refused, UsageError
from squid_bot.fleet.project import Project
from squid_bot.jobs.job import Job
from squid_bot.store.work import Run

FOLLOW_SECONDS = 0.2


def runs_of(project: Project, number: int) -> list[Run]:
    item = project.store.item_for(number)
    if item is None:
        project.forge.state_of(number)  # an unknown number ends here
    if item is None or not (runs := project.store.runs.on(str(item.issue))):
        raise Refused(f"no agent has run on #{number}; `squid-bot why {number}` says why")
    return runs


def heading(run: Run) -> str:
    ending = f"{run.outcome} ({run.detail})" if run.outcome else "not yet collected"
    return f"run {run.id}: {run.task.kind} by {run.agent}, started {local_time(run.started_at)}, {ending}"


def agent_of(run: Run, project: Project) -> Agent:
    try:
        return agent_named(run.agent, project.config)
    except UsageError:  # the agent has since left the config
        return CommandAgent(run.agent, AgentSettings())


def transcript(project: Project, run: Run, follow: bool = False) -> Iterator[str]:
    folder, agent = RunFolder(project.paths, run.id), agent_of(run, project)
    if run.host:
        yield f"It is on {run.host}, whose worker keeps the log. `squid-bot handoff show {run.issue}` has its summary."
    while follow and folder.job.state() == "running" and not folder.output.exists():
        project.clock.sleep(FOLLOW_SECONDS)
    yield from _lines(folder.path / "setup.log", project, None)
    for line in _lines(folder.output, project, folder.job if follow else None):
        yield from agent.readable(line)
    troubles = [folder.errors] if run.outcome != "done" else []
    for path in (*troubles, folder.path / "before_commit.log", folder.path / "runner.log"):
        yield from _lines(path, project, None)


def _lines(path: Path, project: Project, writer: Job | None) -> Iterator[str]:
    """Whole lines, for as long as `writer` may add more."""
    if not path.exists():
        return
    with path.open("rb") as file:
        pending = b""
        while True:
            growing = writer is not None and writer.state() == "running"
            pending += file.readline()
            if pending.endswith(b"\n") or (pending and not growing):
                yield pending.decode(errors="replace").rstrip("\r\n")
                pending = b""
            elif growing:
                project.clock.sleep(FOLLOW_SECONDS)
            else:
                return
