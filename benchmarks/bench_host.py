"""Measures the host tools beside the alternatives, and fails on a missed target. It needs an otherwise idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.host import memory, overhead, sharing

PARTS = {
    "start-up": overhead.start_up,
    "hand-off": overhead.hand_off,
    "memory": memory.measure,
    "sharing": sharing.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    targets = []
    for name in parser.parse_args().only or PARTS:
        print(f"\n== host: {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            targets += PARTS[name](Path(folder))
    print("", *targets, sep="\n")
    return int(any(target.met is False for target in targets))


if __name__ == "__main__":
    sys.exit(main())
