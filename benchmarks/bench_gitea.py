"""Thirty issues on a real project and a real Gitea, while `up` and the server are killed. And what a merge costs there.

The project is the source distribution of sqlparse, by Andi Albrecht and its contributors. It is downloaded for each
run. The agent is `ruff check --fix`, and each issue names one rule: those with the most findings that ruff can fix.
"""

import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from benchmarks.evidence.releases import Package, make_python_repository
from squid_bot.box import processes
from squid_bot.forge.gitea.scratch_server import ScratchServer
from tests.conftest import jobs_under
from tests.support.gitea import BOT, WRITER, Hosted, add_people, program
from tests.support.proxy import Proxy
from tests.support.repository import Repository

PROJECT = Package("sqlparse", "0.5.3", f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider tests")
RUFF = f"{shlex.quote(sys.executable)} -m ruff check --isolated --no-cache --preview --unsafe-fixes {PROJECT.name}"
ISSUES, CALM_ISSUES = 30, 10
LIFE_SECONDS = (5, 30)  # of each `up`
OUTAGE_SECONDS = 10
LONGEST_SECONDS = 3600
PAGE = 50


class Stage:
    """The project on the server. The fleet reaches that through a proxy, which counts its requests."""

    def __init__(self, server, proxy, repo, **config):
        self.server, self.proxy, self.repo = server, proxy, repo
        self.hosted = Hosted(server)
        repo.configure(more=f"[repository]\nforge = 'gitea'\nurl = '{proxy.url}'", **config)
        self.hosted.host(repo)
        self.start = repo.git("rev-parse", "HEAD")
        self.issues = []
        proxy.requests.clear()

    def queue(self, title, script):
        number = self.hosted.ask("POST", "issues", WRITER, title=title, body=f"RUN {script}")["number"]
        for label in ("chore", "squid:ready"):
            self.hosted.label(number, label)
        self.issues.append(number)

    def listed(self, kind):
        found = []
        while page := self.hosted.ask("GET", f"{kind}state=all&limit={PAGE}&page={len(found) // PAGE + 1}"):
            found += page
            if len(page) < PAGE:
                break
        return found

    def commits(self):
        self.repo.git("fetch", "--quiet", "origin")
        return self.repo.git("rev-list", f"{self.start}..origin/main").split()

    def requests_for_each(self, merges):
        kinds = Counter(
            "git" if "/api/" not in path else "reads" if method == "GET" else "writes"
            for method, path, _ in self.proxy.requests
        )
        return ", ".join(f"{kinds[kind] / merges:.1f} {kind}" for kind in ("reads", "writes", "git"))


class Abuse:
    """Kills `up` at random until one ends by itself. The server dies once at random, and once in mid-merge."""

    def __init__(self, stage, log):
        self.stage, self.log = stage, log
        self.kills = self.restarts = 0
        self.exits = []
        self._dice = random.Random(1)
        self._is_armed = False

    def run(self):
        deadline = time.monotonic() + LONGEST_SECONDS
        while time.monotonic() < deadline and 0 not in self.exits:
            with self.log.open("a") as log, self.stage.repo.start("up", "--until-idle", stdout=log) as up:
                try:
                    self._watch(up, time.monotonic() + self._dice.uniform(*LIFE_SECONDS))
                finally:
                    self._end(up)

    def _watch(self, up, until):
        while time.monotonic() < until and up.poll() is None:
            time.sleep(self._dice.uniform(0, 1))
            merges = len(self.stage.repo.project().store.ledger.of_kind("merged"))
            if self.restarts == 0 and merges >= ISSUES // 5:
                self._restart()
            elif self.restarts == 1 and merges >= ISSUES // 3 and not self._is_armed:
                self.stage.hosted.die_when_main_moves()
                self._is_armed = True
            elif not self.stage.server.is_running:
                self._restart()

    def _restart(self):
        self.stage.server.kill()
        time.sleep(OUTAGE_SECONDS)
        self.stage.server.start()
        self.restarts += 1

    def _end(self, up):
        if up.poll() is None:
            up.send_signal(signal.SIGKILL)
            self.kills += 1
        else:
            self.exits.append(up.returncode)


def commonest_rules(folder):
    command = f"{RUFF} --select ALL --exit-zero --output-format json"
    findings = json.loads(subprocess.check_output(command, shell=True, cwd=folder, stderr=subprocess.DEVNULL))
    counts = Counter(finding["code"] for finding in findings if finding["fix"])
    return sorted(counts, key=lambda rule: (-counts[rule], rule))[:ISSUES]


def is_red(repo, commit):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(f"git archive {commit} | tar -x -C {folder}", shell=True, cwd=repo.path, check=True)
        return subprocess.run(PROJECT.command, shell=True, cwd=folder, capture_output=True).returncode != 0


def numbers_in(pattern, texts):
    return Counter(int(found[1]) for text in texts if (found := re.search(pattern, text, re.MULTILINE)))


def doubled(tally):
    return sum(count - 1 for count in tally.values())


def audit(stage, abuse):
    """Each row's name, figure and target. They come from git and the server, and only the questions from the fleet."""
    commits, pulls, issues = stage.commits(), stage.listed("pulls?"), stage.listed("issues?type=issues&")
    merges = numbers_in(r"^Squid-Issue: #(\d+)", (stage.repo.git("log", "-1", "--format=%B", it) for it in commits))
    closed = {issue["number"] for issue in issues if issue["state"] == "closed"}
    asked = {question["number"] for question in stage.repo.json("inbox")} & set(stage.issues) - set(merges)
    comments = Counter(
        (item["number"], comment["body"].partition("\n")[0])
        for item in (*pulls, *issues)
        for comment in stage.hosted.ask("GET", f"issues/{item['number']}/comments")
    )
    interrupted = sum("landed" in first_line for _, first_line in comments)
    return [
        ("issues merged", len(merges), None),
        ("issues asked about", len(asked), None),
        ("issues that are neither", len(set(stage.issues) - (closed & set(merges)) - asked), 0),
        ("issues that the fleet opened", len(issues) - ISSUES, 0),
        ("doubled pull requests", doubled(numbers_in(r"issue-(\d+)", (it["head"]["label"] for it in pulls))), 0),
        ("doubled merges", len(commits) - len(merges), 0),
        ("doubled comments", doubled(comments), 0),
        ("red commits on main", sum(is_red(stage.repo, commit) for commit in commits), 0),
        ("tracebacks", abuse.log.read_text().count("Traceback"), 0),
        ("kills of up", abuse.kills, None),
        ("runs of up that ended idle", abuse.exits.count(0), 1),
        ("restarts of the server", abuse.restarts, 2),
        ("merges that the server left unrecorded", interrupted, None),
        ("requests for each merge", stage.requests_for_each(max(1, len(merges))), None),
    ]


def under_abuse(server, proxy, folder):
    checks = f"[checks.test]\nrun = {json.dumps(PROJECT.command)}"
    repo = Repository(folder / PROJECT.name)
    stage = Stage(server, proxy, repo, checks=checks, promoter="sandbox = 'auto'\nmax_workers = 3")
    for rule in commonest_rules(repo.path):
        stage.queue(f"Apply ruff's fixes for {rule}", f"{RUFF} --select {rule} --fix-only")
    assert len(stage.issues) == ISSUES
    abuse, began = Abuse(stage, folder / "up.log"), time.monotonic()
    abuse.run()
    seconds = round(time.monotonic() - began)
    for question in repo.json("inbox"):
        print(f"       asked: {question['question']}")
    return [*audit(stage, abuse), ("seconds", seconds, None)]


def in_calm(server, proxy, folder):
    """The workload of bench_requests, to compare with GitHub."""
    stage = Stage(server, proxy, Repository.create(folder / "calm"))
    for n in range(CALM_ISSUES):
        stage.queue(f"Add file {n}", f"echo {n} > file-{n}.txt")
    stage.repo.up()
    return [
        ("calm: issues merged", len(stage.commits()), CALM_ISSUES),
        ("calm: requests for each merge", stage.requests_for_each(CALM_ISSUES), None),
    ]


@contextmanager
def scratch_home():
    """With the project in it. Nothing of the caller's environment reaches the fleet."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for made in (PROJECT.name, "home"):
            (folder / made).mkdir()
        make_python_repository(folder / PROJECT.name, PROJECT)
        os.environ.clear()
        os.environ.update(HOME=f"{folder}/home", SQUID_BOT_HOME=f"{folder}/state", LANG="C.UTF-8")
        os.environ.update(PATH=f"{sysconfig.get_path('scripts')}:{os.defpath}")
        try:
            yield folder
        finally:
            processes.end_all(lambda: jobs_under(folder), grace=0)


def main():
    with scratch_home() as folder, ScratchServer(program()) as server, Proxy(server.url) as proxy:
        add_people(server)
        os.environ["GITEA_TOKEN"] = server.new_token(BOT)
        rows = [*in_calm(server, proxy, folder), *under_abuse(server, proxy, folder)]
    for name, figure, target in rows:
        verdict = "" if target is None else "ok" if figure == target else "MISSED"
        print(f"{verdict:6} {name}: {figure}")
    return int(any(target not in (None, figure) for _, figure, target in rows))


if __name__ == "__main__":
    sys.exit(main())
