"""Reads the small text files of /proc and /sys. Any of them may be missing or unreadable."""

import os


def read(path: str) -> str:
    """The file's text, or "" if there is none to be had."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def number(path: str) -> int | None:
    """The file's one number. None for "max" and "-1" too, which mean no limit."""
    text = read(path).strip()
    return int(text) if text.isdigit() else None


def counters(path: str) -> dict[str, int]:
    """A file whose lines are a name and a number."""
    lines = (line.split() for line in read(path).splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def pressure(path: str, kind: str = "some") -> float | None:
    """The percentage of the last minute in which some tasks, or all ("full"), were stalled."""
    for line in read(path).splitlines():
        if line.startswith(kind) and "avg60=" in line:
            return float(line.partition("avg60=")[2].split()[0])
    return None
