#!/usr/bin/env python3
"""Another spelling of `squid-bot sync`: the one that this Python has, else this checkout's own, else the PATH's."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    if find_spec("squid_bot"):
        from squid_bot.cli.common import run
        from squid_bot.cli.sync import command

        run(command)
    program = shutil.which(Path(__file__).resolve().parents[1] / ".venv/bin/squid-bot") or shutil.which("squid-bot")
    if not program:
        print("sync.py: squid-bot is not installed; run `pip install .` in its checkout", file=sys.stderr)
        sys.exit(2)
    os.execv(program, [program, "sync", *sys.argv[1:]])
