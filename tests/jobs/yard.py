"""Checkouts of a repository that is just large enough for them to be reused."""

import os
import stat
import subprocess
from itertools import count

import pytest

from squid_bot.git.worktree import Worktree
from squid_bot.jobs.checkouts import FEWEST_FILES, Checkouts

FILES = {f"src/part{n % 10}/{n}.txt": f"file {n}\n" for n in range(FEWEST_FILES)}
WITNESS = "src/part9/9.txt"  # which no test touches
FILE = "src/part0/0.txt"


class Yard:
    def __init__(self, repo):
        self.project = project = repo.project()
        self.checkouts = Checkouts("checks", project.config.promoter, project.paths, project.clone, project.environment)
        self._numbers = count()

    def _next(self):
        return Worktree(self.project.clone, self.project.paths.worktrees / f"checks-{next(self._numbers)}")

    def make(self, branch="main"):
        worktree, commit = self._next(), self.project.clone.fetch(branch)
        self.checkouts.make(worktree, commit, commit, for_setup=False, is_main=False)
        return worktree

    def fresh(self, branch="main"):
        worktree = self._next()
        worktree.create(self.project.clone.fetch(branch))
        return worktree

    def after(self, script):
        """Returns what tells the witness of that checkout from any other."""
        worktree = self.make()
        subprocess.run(["sh", "-ec", script], cwd=worktree.path, check=True)
        mark = mark_of(worktree)
        self.checkouts.release(worktree)
        return mark


@pytest.fixture
def yard(repo):
    repo.commit({**FILES, ".gitignore": "*.log\n", "deep/er/only.txt": "alone\n"})
    return Yard(repo)


def mark_of(worktree):
    facts = (worktree.path / WITNESS).stat()
    return facts.st_ino, facts.st_ctime_ns


def described(worktree):
    def entry(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return mode, os.listxattr(path), stat.S_ISREG(mode) and (path.read_bytes(), path.stat().st_nlink)

    paths = (path for path in worktree.path.rglob("*") if path != worktree.path / ".git")
    return {str(path.relative_to(worktree.path)): entry(path) for path in paths}
