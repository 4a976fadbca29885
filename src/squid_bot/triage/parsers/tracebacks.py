"""Python's tracebacks, which several tools print."""

import re
from collections.abc import Sequence

from squid_bot.triage.logs.paths import is_ours
from squid_bot.triage.parsers.report import gist, up_to

_FRAME = re.compile(r'( *)File "([^"]+)", line (\d+)')


def frames(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Each file and line, outermost first."""
    return [(found[2].replace("\\", "/"), found[3]) for found in map(_FRAME.match, lines) if found]


def place(lines: Sequence[str]) -> str | None:
    everywhere = frames(lines)
    chosen = [frame for frame in everywhere if is_ours(frame[0])] or everywhere
    return ":".join(chosen[-1]) if chosen else None


def exception(lines: Sequence[str]) -> str:
    """What was raised last; in a chain, also what was raised first."""
    raised, depth = [], None
    for number, line in enumerate(lines):
        if frame := _FRAME.match(line):
            depth = len(frame[1])
        elif depth is not None and re.search(r"\w", line[:depth]):
            raised.append(number)
            depth = None
    if not raised:
        return gist(lines)
    last = gist(up_to(r"-{20}|={20}|Stdout:|Stderr:", lines[raised[-1] : raised[-1] + 6]), 3)
    first = lines[raised[0]].strip()
    return last if first in last else f"{last}\nafter {first}"


def python_launcher(script: str | None) -> list[str]:
    """Inside the environment that the step used, if a project manager made one."""
    manager = re.search(r"\b(?:uv|poetry|pipenv|pdm) run\b", script or "")
    return [*(manager[0].split() if manager else ()), "python3" if "python3 " in (script or "") else "python"]
