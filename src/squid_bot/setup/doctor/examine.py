"""Runs every examination. One that cannot be made is a finding too."""

from collections.abc import Callable, Iterator

from squid_bot.errors import SquidError
from squid_bot.fleet.repository import Repository
from squid_bot.setup.doctor import forge, machine
from squid_bot.setup.doctor.finding import Finding

Examination = Callable[[Repository], Iterator[Finding]]
OF_THE_MACHINE: dict[str, Examination] = {
    "git": machine.git,
    "agents": machine.agents,
    "sandbox": machine.sandbox,
    "sensors": machine.sensors,
    "state": machine.state,
    "phone": machine.phone,
    "cluster": machine.cluster,
}


def examine(repository: Repository, quick: bool) -> Iterator[Finding]:
    for subject, examination in OF_THE_MACHINE.items():
        yield from _guarded(subject, examination, repository)
    access = list(_guarded("forge", forge.access, repository))
    yield from access
    if all(finding.status != "fault" for finding in access):
        yield from _guarded("checks", forge.checks, repository)
        yield from _guarded("git settings", forge.conventions, repository)
        yield from () if quick else _guarded("plain main", forge.plain_main, repository)


def _guarded(subject: str, examination: Examination, repository: Repository) -> Iterator[Finding]:
    try:
        yield from examination(repository)
    except (SquidError, OSError) as error:
        problem, _, fix = str(error).rpartition("; ")  # our errors end with what to do
        yield Finding(subject, "fault", problem or fix, fix if problem else "mend that, then run this again")
