"""Names a key of a TOML file, and finds its line. Standard library only, for the host tools' sake."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable

from squid_bot.errors import UsageError

KeyPath = tuple[str | int, ...]  # a number is a place in an array of tables

_TABLE_HEADER = re.compile(r"\s*\[\[?([^\]]+)\]")
_ASSIGNMENT = re.compile(r"\s*([^=#]+)=")


def error_at(path: object, text: str, at: KeyPath, problem: str) -> UsageError:
    if not at:
        return UsageError(f"{path}: {problem}")
    return UsageError(f"{path}, line {_line_of(text, at)}: {dotted(at)}: {problem}")


def unknown_key(name: str, known: Iterable[str]) -> str:
    return f"unknown key; the nearest known one is `{difflib.get_close_matches(name, known, n=1, cutoff=0)[0]}`"


def plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def dotted(at: KeyPath) -> str:
    return ".".join(part for part in at if isinstance(part, str))


def _parts(dotted: str) -> KeyPath:
    return tuple(plain(part.strip().strip("\"'")) for part in dotted.split("."))


def _line_of(text: str, at: KeyPath) -> int:
    """The first line that spells the most of this key path. TOML parsers keep no positions."""
    wanted = tuple(piece for part in at for piece in (_parts(part) if isinstance(part, str) else (part,)))
    seen: Counter[KeyPath] = Counter()
    table: KeyPath = ()
    best_line, best_depth = 1, 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := _TABLE_HEADER.match(line):
            table = _parts(header[1])
            if line.lstrip().startswith("[["):
                seen[table] += 1
                table = (*table, seen[table] - 1)
            found = table
        elif assignment := _ASSIGNMENT.match(line):
            found = table + _parts(assignment[1])
        else:
            continue
        depth = min(len(found), len(wanted))
        if depth > best_depth and found[:depth] == wanted[:depth]:
            best_line, best_depth = number, depth
    return best_line
