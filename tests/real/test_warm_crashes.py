"""A kill while a checkout changes hands."""

import signal
import subprocess
import sys
from itertools import count

from squid_bot.clock import DAY
from squid_bot.fleet.chores import Chores
from squid_bot.git.worktree import Worktree
from tests.jobs.yard import FILE, described
from tests.jobs.yard import yard as yard
from tests.support.repository import Repository

# Gives a worktree back and makes the next, and is killed at the Nth change to the disk.
KILLED = """
import os, sys
from pathlib import Path
from squid_bot.fleet.repository import Repository
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.checkouts import Checkouts

project, left = Repository(Path.cwd()), int(sys.argv[1])
commit = project.clone.fetch("main")
parts = project.config.promoter, project.paths, project.clone, project.environment
checkouts = Checkouts("checks", *parts)

def count(event, _):
    global left
    if event in ("os.rename", "os.mkdir", "shutil.rmtree") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)

sys.addaudithook(count)
checkouts.release(Worktree(project.clone, Path(sys.argv[2])))
checkouts.make(Worktree(project.clone, Path(sys.argv[3])), commit, commit, for_setup=False, is_main=False)
"""


def test_a_kill_at_any_point_leaves_nothing_of_a_job_for_the_next(yard, repo, clock, exact_times):
    expected, paths = described(yard.fresh()), yard.project.paths
    for point in count():
        used, following = yard.make(), Worktree(yard.project.clone, paths.worktrees / f"checks-next-{point}")
        Repository(used.path).write({FILE: "FILE 0\n", "src/left.log": "left"})
        ended = subprocess.run([sys.executable, "-c", KILLED, str(point), used.path, following.path], cwd=repo.path)
        assert ended.returncode in (0, -signal.SIGKILL)
        assert not following.exists() or described(following) == expected
        assert described(yard.make()) == expected
        if ended.returncode == 0:
            break
    assert point > 10
    clock.instant = yard.project.clock.now() + 2 * DAY
    Chores(repo.project(clock), of_runs=True, of_pulls=False).sweep()
    assert [*paths.root.glob("warm/*/*"), *paths.worktrees.glob("*"), *paths.clone.glob("worktrees/*")] == []
