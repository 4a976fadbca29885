"""`squid-bot service`."""

import click

from squid_bot.cli.common import Group, dry_run_option, open_repository
from squid_bot.cli.output import say, say_table
from squid_bot.jobs.sandbox import expand
from squid_bot.setup.onboarding import service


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
    help="What it runs: fleet `up` (the default), merger `integrase-bot run`, worker `worker`, phone `comms-bot run`.",
)
@dry_run_option
def install(roles: tuple[str, ...], dry_run: bool) -> None:
    """Write systemd user units for this repository. It does not start them."""
    repository = open_repository()
    for path, text in (service.unit_for(repository, role) for role in roles):
        if dry_run:
            say(f"# {path}\n{text}")
            continue
        checked = service.install(path, text)
        say(f"Wrote {path}" + (", which systemd-analyze accepts." if checked else "."), bold=True)
        steps = [
            (f"systemctl --user daemon-reload && systemctl --user enable --now {path.name}", "# start it"),
            ("loginctl enable-linger", "# keep it running after you log out"),
            (f"journalctl --user --follow --unit {path.name}", "# watch it"),
        ]
        say_table(steps, indent="  ")
        say(f"Tokens and keys that it needs go in {expand(service.ENVIRONMENT_FILE)}, with mode 0600.")
