"""`squid-bot service`."""

import click

from squid_bot.cli.common import Group, dry_run_option, open_repository
from squid_bot.cli.output import say, say_table
from squid_bot.errors import SquidError
from squid_bot.fleet import registering
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import NoRepository, Repository, has_overrides, open_registered
from squid_bot.setup.onboarding import service
from squid_bot.text import one_line


@click.group("service", cls=Group)
def command() -> None:
    """Keep squid-bot running, with systemd."""


@command.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(list(service.ROLES), case_sensitive=False),
    multiple=True,
    default=["fleet"],
    help="What it runs: fleet `up` (the default), merger `integrase-bot run`, phone `comms-bot run`, worker, or web.",
)
@dry_run_option
def install(roles: tuple[str, ...], dry_run: bool) -> None:
    """Write systemd user units for this box's repositories. It does not start them."""
    here = _repository_here(is_needed=not service.ROLES_FOR_ALL.keys() >= set(roles))
    stands_alone = here is not None and (here.checkout is None or has_overrides())
    own_repository = {role: here if stands_alone or role not in service.ROLES_FOR_ALL else None for role in roles}
    if dry_run:
        for role, repository in own_repository.items():
            path, text = service.unit_for(repository, role)
            say(f"# {path}\n{text}")
        return
    if here and None in own_repository.values() and Registry().name_of(here.identity) is None:
        say(f"Added {registering.add(here.root, insists=False).name} to this box's fleet.")
    for role, repository in own_repository.items():
        _install(repository, role)


def _repository_here(is_needed: bool) -> Repository | None:
    try:
        return open_repository()
    except NoRepository:
        if is_needed or has_overrides() or not Registry().all():
            raise
        return None


def _install(repository: Repository | None, role: str) -> None:
    path, text = service.unit_for(repository, role)
    checked = service.install(path, text)
    say(f"Wrote {path}" + (", which systemd-analyze accepts." if checked else "."), bold=True)
    rivals = [] if repository else service.rivals_of(role)
    steps = [
        *((f"systemctl --user disable --now {name}", "# first, as this unit does its work") for name in rivals),
        (f"systemctl --user daemon-reload && systemctl --user enable --now {path.name}", "# start it"),
        ("loginctl enable-linger", "# keep it running after you log out"),
        (f"journalctl --user --follow --unit {path.name}", "# watch it"),
    ]
    say_table(steps, indent="  ")
    needed = service.needed_by_jobs(repository) if repository else _needed_by_all()
    recorded, names = service.record_for_jobs(repository, needed)
    say(f"Recorded {', '.join(names) or 'no further variable'} in {recorded}.")
    say(f"Other tokens and keys that it needs go in {service.environment_file()}, with mode 0600.")


def _needed_by_all() -> set[str]:
    needed: set[str] = set()
    for entry in Registry().all():
        try:
            needed |= service.needed_by_jobs(open_registered(entry))
        except (SquidError, OSError) as error:
            say(f"Nothing is recorded for {entry.name}; mend it, and install again: {one_line(str(error))}", "yellow")
    return needed
