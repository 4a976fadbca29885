"""`squid-bot sync`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import click

from squid_bot.cli import common
from squid_bot.cli.common import Group, dry_run_option, json_option
from squid_bot.cli.output import say, say_json, say_table
from squid_bot.errors import Refused, UsageError
from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.carry import FileStep, Resolution
from squid_bot.sync.config import find_config
from squid_bot.sync.sides import SIDES, Side
from squid_bot.sync.status import IN_SYNC, as_committed, host_patch, standing, translated_difference, warnings_about
from squid_bot.sync.transfer import apply, check_room, one_at_a_time, plan
from squid_bot.text import counted, one_line, printable

Paths = Sequence[Path]

config_option = click.option("--config", type=Path, metavar="FILE", help="Default: the nearest sync.toml.")
upstream_option = click.option("--upstream", metavar="DIR", help="The upstream's checkout.")
markers_option = click.option("--markers", is_flag=True, help="Write conflicts between markers, to resolve by hand.")
prefer_option = click.option(
    "--prefer", type=click.Choice(SIDES, case_sensitive=False), help="The side that wins each conflict."
)


@click.group("sync", cls=Group)
@config_option
@upstream_option
def command(config: Path | None, upstream: str | None) -> None:
    """Keep this repository and a host's copy of it in step."""


def on_bridge(function: Callable[..., int]) -> Callable[..., int]:
    """Adds what each subcommand takes. `--config` and `--upstream` may also come before the subcommand."""

    @click.argument("paths", nargs=-1, type=Path)
    @config_option
    @upstream_option
    @json_option
    @wraps(function)
    def opened(config: Path | None, upstream: str | None, **options: Any) -> int:
        parent = click.get_current_context().parent
        earlier = parent.params if parent else {}
        path = config or earlier.get("config") or find_config(common.here())
        return function(Bridge(path, upstream or earlier.get("upstream")), **options)

    return opened


@command.command()
@click.option("--check", is_flag=True, help="Exit 1 unless there are files, and each is in sync.")
@on_bridge
def status(bridge: Bridge, paths: Paths, as_json: bool, check: bool) -> int:
    """Say how each file stands since its last sync."""
    rows = [(file, standing(bridge, file)) for file in bridge.select(paths)]
    in_sync = bool(rows) and all(found.state == IN_SYNC for _, found in rows)
    warnings = _warn(warnings_about(bridge))
    if as_json:
        files = [{**_names(file), "state": found.state, "note": found.note} for file, found in rows]
        say_json({"in_sync": in_sync, "files": files, "warnings": warnings})
    else:
        say_table((found.state, file.paths.local, found.note or "") for file, found in rows)
    return int(check and not in_sync)


@command.command()
@on_bridge
def diff(bridge: Bridge, paths: Paths, as_json: bool) -> int:
    """Show how this side differs from the translated upstream."""
    text = translated_difference(bridge.select(paths)).decode(errors="replace")
    warnings = _warn(warnings_about(bridge))
    if as_json:
        say_json({"diff": text, "warnings": warnings})
    elif text:
        say(text.removesuffix("\n"))
    return 0


@command.command()
@prefer_option
@markers_option
@dry_run_option
@on_bridge
def pull(bridge: Bridge, paths: Paths, as_json: bool, prefer: Side | None, markers: bool, dry_run: bool) -> int:
    """Bring the upstream's changes here."""
    return _transfer(bridge, paths, "upstream", _resolution(prefer, markers), dry_run, as_json)


@command.command()
@prefer_option
@markers_option
@click.option("--patch", is_flag=True, help="Write nothing; print a patch for `git apply` in the upstream.")
@dry_run_option
@on_bridge
def push(
    bridge: Bridge, paths: Paths, as_json: bool, prefer: Side | None, markers: bool, patch: bool, dry_run: bool
) -> int:
    """Take this side's changes to the upstream."""
    if not patch:
        return _transfer(bridge, paths, "local", _resolution(prefer, markers), dry_run, as_json)
    if as_json:
        raise UsageError("--patch and --json each print the result; choose one")
    return _print_patch(bridge, paths, _resolution(prefer, markers))


def _resolution(prefer: Side | None, markers: bool) -> Resolution | None:
    if prefer and markers:
        raise UsageError("--prefer and --markers each settle conflicts; choose one")
    return "markers" if markers else prefer


def _transfer(
    bridge: Bridge, paths: Paths, source: Side, resolution: Resolution | None, dry_run: bool, as_json: bool
) -> int:
    with nullcontext() if dry_run else one_at_a_time():
        steps = plan(bridge, bridge.select(paths), source, resolution)
        check_room(bridge, steps)
        warnings = _warn(warnings_about(bridge))
        conflicts = [step for step in steps if step.conflict]
        applied = not (dry_run or conflicts)
        backup = apply(bridge, steps) if applied else None
    if as_json:
        files = [{**_names(step.file), "action": step.action, "reason": step.conflict} for step in steps]
        say_json({"applied": applied, "files": files, "backup": backup and str(backup), "warnings": warnings})
    else:
        say_table((step.action, step.file.paths[step.target], step.conflict or "") for step in conflicts or steps)
        for line in [] if conflicts else _summary(bridge, steps, dry_run, backup):
            say(line)
    _refuse(conflicts)
    return 0


def _summary(bridge: Bridge, steps: Sequence[FileStep], dry_run: bool, backup: Path | None) -> Iterable[str]:
    if bridge.stray_records and not dry_run:
        yield f"Dropped {counted(len(bridge.stray_records), 'ignored file')} from {bridge.state.folder}. Commit that."
    if not steps:
        yield "Nothing to carry."
    elif dry_run:
        yield "Dry run: nothing was changed."
    else:
        yield f"Changed {counted(sum(step.writes for step in steps), 'file')}. Commit {bridge.state.folder} as well."
        if marked := sum(step.action == "markers" for step in steps):
            yield f"Resolve the conflict markers in {counted(marked, 'file')}."
        if backup:
            yield f"What was replaced is kept in {backup}"


def _print_patch(bridge: Bridge, paths: Paths, resolution: Resolution | None) -> int:
    steps = plan(bridge, [as_committed(bridge, file) for file in bridge.select(paths)], "local", resolution)
    for step in steps:
        bridge.trees.upstream.check_link(step.file.paths.upstream, step.version)
    conflicts = [step for step in steps if step.conflict]
    _warn([*warnings_about(bridge), *(f"{step.file.paths.upstream}: {step.conflict}" for step in conflicts)])
    _refuse(conflicts)
    patch = host_patch(bridge, steps)
    click.echo(printable(patch.decode(errors="replace")) if sys.stdout.isatty() else patch, nl=False)
    return 0


def _refuse(conflicts: Sequence[FileStep]) -> None:
    if conflicts:
        raise Refused(
            f"{counted(len(conflicts), 'file')} in conflict, so nothing was changed. "
            "See `sync diff`, then choose --prefer upstream, --prefer local or --markers."
        )


def _names(file: File) -> dict[str, str]:
    return {side: file.paths[side].encode(errors="replace").decode() for side in SIDES}


def _warn(warnings: Iterable[str]) -> list[str]:
    lines = list(map(printable, warnings))
    for line in lines:
        click.echo(f"warning: {one_line(line)}", err=True)
    return lines
