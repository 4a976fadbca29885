"""How long ci-digest takes and how much memory it needs, beside a bare Python loop over the same lines.

Usage: python -m benchmarks.bench_digest [FOLDER OF LOGS]
"""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

MB = 1_000_000
MAX_SECONDS, MAX_MEGABYTES, MAX_TYPICAL_SECONDS = 5, 100, 0.3
MAX_GROWTH = 5  # for four times the size
DIGEST = [str(Path(sysconfig.get_path("scripts"), "ci-digest")), "--log"]
BARE_LOOP = [
    sys.executable,
    "-c",
    "import sys\nfor line in open(sys.argv[1], errors='replace'): 'error' in line.lower()",
]
STAMP = "2026-01-02T03:04:05.6789012Z "
START = ["##[group]Run pytest -v", "pytest -v", "shell: /bin/bash -e {0}", "##[endgroup]"]
FAULT = "FAILED tests/test_dates.py::test_leap_day - assert 28 == 29"
END = ["##[error]Process completed with exit code 1.", "Cleaning up orphan processes"]

BAITS = ["", "error: ", "  1) ", "test ", "    at ", "[ERROR] ", "a.go:1"]
PIECES = [" ", "a.", "a/", ":1", "(", " >", "_ ", "-"]

SHAPES: dict[str, Callable[[int], str]] = {
    "coloured test output": lambda n: f"{STAMP}tests/test_{n % 97}.py::test_case[{n}] \x1b[32mPASSED\x1b[0m [ 50%]\n",
    "an error on every line": lambda n: f"{STAMP}src/unit_{n}.c:{n % 900}:5: error: unknown type name 'word_{n}'\n",
    "lines that invite backtracking": lambda n: f"{BAITS[n % len(BAITS)]}{PIECES[n % len(PIECES)] * 400}!\n",
    "one line": lambda n: "x" * 1000,
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def write_log(path: Path, size: int, shape: Callable[[int], str]) -> Path:
    """The failure is in the middle, where neither end of the log shows it."""

    def filler(numbers: Iterator[int]) -> Iterator[str]:
        written = 0
        while written < size // 2:
            written += len(line := shape(next(numbers)))
            yield line

    numbers = count()
    with path.open("w") as file:
        for lines in (START, ["", FAULT]):
            file.writelines(f"{STAMP}{line}\n" for line in lines)
            file.writelines(filler(numbers))
        file.writelines(f"\n{STAMP}{line}" for line in END)
    return path


def measure(command: list[str], log: Path) -> Cost:
    # An installed program starts from cached bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    with subprocess.Popen([*command, str(log)], stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / MB, output)


def report(line: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {line}")
    return met


def huge_logs(folder: Path) -> Iterator[bool]:
    for name, shape in SHAPES.items():
        quarter = measure(DIGEST, write_log(folder / "huge.log", 25 * MB, shape))
        log = write_log(folder / "huge.log", 100 * MB, shape)
        whole, bare = measure(DIGEST, log), measure(BARE_LOOP, log)
        growth, found = whole.seconds / quarter.seconds, "test_leap_day" in whole.output
        yield report(
            f"100 MB, {name}: {whole.seconds:.2f} s ({whole.seconds / bare.seconds:.1f}x a bare loop, "
            f"{growth:.1f}x 25 MB), {whole.megabytes:.0f} MB, failure {'found' if found else 'lost'}",
            found and whole.seconds <= MAX_SECONDS and whole.megabytes <= MAX_MEGABYTES and growth <= MAX_GROWTH,
        )


def typical_logs(name: str, logs: list[Path]) -> bool:
    measure(DIGEST, logs[0])
    times = [measure(DIGEST, log).seconds for log in logs]
    median, bare = statistics.median(times), statistics.median(measure(BARE_LOOP, log).seconds for log in logs[:9])
    line = f"{name}: median {median:.2f} s ({median / bare:.1f}x a bare loop), slowest {max(times):.2f} s"
    return report(line, median <= MAX_TYPICAL_SECONDS)


def main() -> int:
    given = sorted(Path(sys.argv[1]).glob("*.log")) if len(sys.argv) > 1 else []
    if len(sys.argv) > 1 and not given:
        sys.exit(f"{sys.argv[1]} holds no .log file")
    with tempfile.TemporaryDirectory() as scratch:
        typical = write_log(Path(scratch, "typical.log"), MB // 4, SHAPES["coloured test output"])
        results = [typical_logs("250 kB", [typical] * 9), *huge_logs(Path(scratch))]
    if given:
        results.append(typical_logs(f"{len(given)} saved logs", given))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
