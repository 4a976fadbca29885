"""Runs every examination. One that cannot be made is a finding too."""

from collections.abc import Callable, Iterator

from squid_bot.errors import SquidError
from squid_bot.fleet.project import Project
from squid_bot.setup.doctor import machine, repository
from squid_bot.setup.doctor.finding import Finding

Examination = Callable[[Project], Iterator[Finding]]
OF_THE_MACHINE: dict[str, Examination] = {
    "git": machine.git,
    "agents": machine.agents,
    "sandbox": machine.sandbox,
    "sensors": machine.sensors,
    "state": machine.state,
    "phone": machine.phone,
    "cluster": machine.cluster,
}


def examine(project: Project, quick: bool) -> Iterator[Finding]:
    for subject, examination in OF_THE_MACHINE.items():
        yield from _guarded(subject, examination, project)
    access = list(_guarded("forge", repository.access, project))
    yield from access
    if all(finding.status != "fault" for finding in access):
        yield from _guarded("checks", repository.checks, project)
        yield from _guarded("git settings", repository.conventions, project)
        yield from () if quick else _guarded("plain main", repository.plain_main, project)


def _guarded(subject: str, examination: Examination, project: Project) -> Iterator[Finding]:
    try:
        yield from examination(project)
    except (SquidError, OSError) as error:
        problem, _, fix = str(error).rpartition("; ")  # our errors end with what to do
        yield Finding(subject, "fault", problem or fix, fix if problem else "mend that, then run this again")
