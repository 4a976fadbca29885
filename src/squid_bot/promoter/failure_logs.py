"""Copies of failed checks' logs for a fix run. The sandbox closes the originals, and another box lacks them."""

from contextlib import suppress
from pathlib import Path

import msgspec

from squid_bot.files import tail
from squid_bot.store.work import Task
from squid_bot.text import one_line
from squid_bot.triage.model import Digest, safe

NAME = "failed.log"
MOST_BYTES = 200_000  # of all together, as they may travel to another box


def handed_logs(task: Task, checks_folder: Path) -> tuple[str, dict[str, str]]:
    """The task's report, pointing at the copy, and that copy by its name."""
    failures = msgspec.json.decode(task.digest, type=Digest).failed if task.digest else ()
    logs = {it.url: it.check for it in failures if it.url and _is_a_log(it.url, checks_folder)}
    report, sections = task.report, []
    for path, check in logs.items():
        report = report.replace(f"full log: {path}", f"full log: {NAME}, in the folder of $SQUID_BOT_BRIEF")
        sections.append(f"==> {one_line(safe(check), 150)} <==\n{_end_of(Path(path), MOST_BYTES // len(logs))}\n")
    return report, {NAME: "\n".join(sections)} if sections else {}


def _is_a_log(url: str, checks_folder: Path) -> bool:
    """Whoever posts a status on the forge chooses its address."""
    with suppress(OSError, ValueError):
        return Path(url).is_file() and Path(url).resolve().is_relative_to(checks_folder.resolve())
    return False


def _end_of(log: Path, room: int) -> str:
    """Secrets are masked before the cut, which could leave half of one."""
    text = safe(tail(log, 2 * room))
    is_whole = log.stat().st_size <= room
    return text if is_whole else "…\n" + text.partition("\n")[2].encode()[-room:].decode(errors="ignore")
