"""A real git repository, and the real commands run in it."""

import json
import re
import subprocess
from pathlib import Path
from textwrap import dedent

from squid_bot.fleet import repository

# However busy the machine is, the gate stays open.
CALM_BOX = """
[supervisor.thresholds]
cpu_pressure_red = 101
load_yellow = 100000
memory_available_red = 0
memory_available_yellow = 0
memory_available_kill = 0
memory_pressure_red = 101
memory_pressure_yellow = 101
swap_in_red_mb = 100000
disk_free_red = 0
disk_free_yellow = 0
"""
# The editor runs the issue's body as a script, so each test states its own edit.
SCRIPTED_EDITOR = """
[agents.script]
command = 'eval "$(sed -n "s/^RUN //p")"'
"""
NO_BAD_WORD = """
[checks.test]
run = "! grep -rn BAD --include=*.txt ."
"""
# A sample project's pytest starts twice as fast without the plugins that this suite has installed.
PYTEST_INI = "[pytest]\npythonpath = .\naddopts = -p no:hypothesispytest -p no:anyio -p no:timeout -p no:xdist\n"


class Repository:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, branch="main"):
        path.mkdir()
        made = cls(path)
        made.git("init", "--quiet", f"--initial-branch={branch}")
        made.commit({"notes.txt": "one\ntwo\nthree\n"}, "Start")
        return made

    def git(self, *arguments):
        identity = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com"]
        result = subprocess.run(["git", *identity, *arguments], cwd=self.path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "--message", message, "--", *files)
        return self.git("rev-parse", "HEAD")

    def commit_on(self, branch, files, message="Change"):
        """Commits to a branch, made from the current one if it is new, without disturbing the checkout."""
        folder = self.path.parent / "elsewhere"
        target = [str(folder), branch] if self.git("branch", "--list", branch) else ["-b", branch, str(folder)]
        self.git("worktree", "add", "--quiet", *target)
        head = Repository(folder).commit(files, message)
        self.git("worktree", "remove", str(folder))
        return head

    def show(self, name, revision="HEAD"):
        return self.git("show", f"{revision}:{name}")

    def subjects(self, revision="HEAD"):
        return self.git("log", "--format=%s", revision).splitlines()

    def configure(self, checks=NO_BAD_WORD, promoter="", agents=SCRIPTED_EDITOR, more=""):
        promoter = promoter if re.search(r"sandbox\s*=", promoter) else f"sandbox = 'off'\n{promoter}"
        sections = ["[promoter]\nramp_seconds = 0", promoter, agents, checks, more, CALM_BOX]
        self.commit({"squid-bot.toml": "\n".join(map(dedent, sections))}, "Configure")

    def project(self, clock=None):
        return repository.Repository(self.path, clock)

    def run(self, *arguments, program="squid-bot", **options):
        return subprocess.run([program, *map(str, arguments)], cwd=self.path, capture_output=True, text=True, **options)

    def squid(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.squid(*arguments, "--json"))

    def queue(self, script, title="Edit", body=""):
        """Queues an issue whose edit is this shell script."""
        project = self.project()
        return project.forge.create_issue(title, f"{body}\nRUN {script}", project.config.promoter.tiers[-1:])

    def up(self):
        return self.squid("up", "--until-idle")

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(["squid-bot", *arguments], cwd=self.path, start_new_session=True, **pipes | options)
