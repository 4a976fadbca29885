"""The agent of a `lesson promote` issue: writes the lessons listed on stdin into the rules file.

Usage: python -m squid_bot.agents.scribe RULES_FILE LIMIT_BYTES
"""

import os
import sys
from pathlib import Path

from squid_bot.agents.lessons import bullets_in, with_lessons


def main(rules_file: str, limit: str) -> None:
    path = Path(rules_file)
    rules = os.fsdecode(path.read_bytes()) if path.exists() else ""
    if "\n<<<<<<< " not in f"\n{rules}":  # left as it is, a conflict gets the edit made afresh
        lessons = bullets_in(sys.stdin.buffer.read().decode())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(with_lessons(rules, lessons, int(limit))))


if __name__ == "__main__":
    main(*sys.argv[1:])
