"""Real changes as cases: what kind of work each is, and whether it really changes tested behaviour.

Both are found by plain runs of the package's own command, with nothing of squid-bot's.
"""

import os
import re
import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from benchmarks.evidence.example import git
from benchmarks.evidence.releases import Change

OUR_ROOT = Path(__file__).parents[2]
LAST_BEFORE_EVIDENCE = "123e49e"
_OF_TESTS = re.compile(r"(^|/)(tests?/|test_[^/]*\.py$|test\.py$|conftest\.py$|[^/]*\.test\.[cm]?js$)")


@dataclass(frozen=True)
class Truth:
    kind: str  # `feature` if its newer tests fail on its older code, else `chore`
    breaks_old_tests: bool


def history():
    """Every third commit of this repository. Its suite takes minutes, so these are judged by their diffs alone."""
    for head in git(
        OUR_ROOT, "rev-list", "--min-parents=1", "--abbrev-commit", "--abbrev=7", LAST_BEFORE_EVIDENCE
    ).split()[::3]:
        yield Change(f"squid-bot {head}", f"squid-bot {head}", OUR_ROOT, f"{head}~1", head, "", OUR_ROOT)


def is_held_back(change):
    """About a third, by package. They were first played once the rules were written."""
    return zlib.crc32(change.package.encode()) % 3 == 0


def truth_of(change):
    if not change.command:
        return Truth("chore", breaks_old_tests=False)
    shows_something = not passes(change, code=change.base, tests=change.head)
    return Truth("feature" if shows_something else "chore", not passes(change, code=change.head, tests=change.base))


def passes(change, code, tests):
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy")
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", change.folder, copy)
        for commit, wants_tests in ((code, False), (tests, True)):
            names = git(copy, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
            if chosen := [name for name in names if name and bool(_OF_TESTS.search(name)) == wants_tests]:
                git(copy, "--literal-pathspecs", "checkout", commit, "--", *chosen)
        if (change.folder / "node_modules").is_dir():
            (copy / "node_modules").symlink_to(change.folder / "node_modules")
        env = os.environ | {"PATH": f"{change.path}{os.pathsep}{os.environ['PATH']}"}
        command = ["timeout", "60", "sh", "-c", change.command]  # a test of a fix for a hang never ends
        return subprocess.run(command, cwd=copy, env=env, capture_output=True).returncode == 0


def notes_of(change):
    """Stands for its issue: what it adds to its changelog, and its commit's message."""
    logs = (f":(icase,glob){name}*" for name in ("change", "history", "news", "docs/change", "docs/news"))
    added = re.findall(r"^\+(.*)", git(change.folder, "diff", change.base, change.head, "--", *logs), re.MULTILINE)
    return "\n".join(["Notes", *added])[:60_000]
