"""End the processes that are working under a folder."""

import json
import os
import pwd
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from squid_bot.box.processes import GRACE_SECONDS, end_all, working_under
from squid_bot.cli.host_tool import Parser, seconds
from squid_bot.errors import Refused, UsageError
from squid_bot.text import listing, one_line


def main(arguments: list[str] | None = None) -> None:
    parser = Parser("kill-by-cwd", __doc__)
    parser.add_argument("folder", metavar="DIR", help="it may have been deleted")
    parser.add_argument("--dry-run", action="store_true", help="only list them")
    parser.add_argument(
        "--grace", type=seconds, default=GRACE_SECONDS, metavar="SECONDS", help="between TERM and KILL (default: 5)"
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    parser.run(_run, arguments)


def _run(options: Namespace) -> None:
    folder = _narrow_enough(options.folder)
    found = [process.info for process in working_under(folder)]
    print(json.dumps(found) if options.json else _listing(found, folder, options.dry_run), flush=True)
    if found and not options.dry_run:
        end_all(lambda: working_under(folder), options.grace)
        if left := working_under(folder):
            raise Refused(f"could not end {listing(str(process.pid) for process in left)}")


def _narrow_enough(given: str) -> str:
    if not given.strip():
        raise UsageError("the folder's name is empty")
    folder = os.path.realpath(os.path.expanduser(given))
    if any(Path(home).resolve().is_relative_to(folder) for home in _homes()):
        raise UsageError(f"refusing {folder}: it is or holds the home folder. Name the worktree itself.")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder")
    return folder


def _homes() -> list[str]:
    homes = [os.path.expanduser("~")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    return homes


def _listing(found: list[dict[str, Any]], folder: str, dry_run: bool) -> str:
    if not found:
        return f"no process is working under {one_line(folder)}"
    count = "1 process" if len(found) == 1 else f"{len(found)} processes"
    lines = [f"{process['pid']:>8}  {one_line(' '.join(process['cmdline'] or ['?']), 110)}" for process in found]
    return "\n".join([f"{'would end' if dry_run else 'ending'} {count} under {one_line(folder)}:", *lines])
