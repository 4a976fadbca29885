"""A real Gitea, its people, and a runner for its Actions.

No package has Gitea's own runner. This one speaks the same protocol, and runs each step's script in a plain shell.
"""

import base64
import itertools
import os
import subprocess
import tempfile
import time

import httpx
import pytest
import yaml

from squid_bot.forge.gitea import merging
from squid_bot.forge.gitea.scratch_server import ADMINISTRATOR, ScratchServer
from squid_bot.forge.http import timestamp
from tests.support.tools import tool
from tests.support.waiting import DEADLINE_SECONDS, eventually

PAGE_SIZE = 5  # so that most lists have several pages
BOT, WRITER, STRANGER = "bot", "writer", "stranger"
SETTINGS = {"api": {"MAX_RESPONSE_ITEMS": str(PAGE_SIZE)}, "security": {"PASSWORD_HASH_ALGO": "pbkdf2_v1"}}
_serial = itertools.count(1)


def program():
    return tool("gitea/env/bin/gitea")


class Hosted:
    """One repository. The fleet is `bot`, a collaborator who can write and no more."""

    def __init__(self, server, owner=ADMINISTRATOR, **settings):
        self.server, self.slug = server, f"{owner}/project{next(_serial)}"
        self.remote = f"{server.url}/{self.slug}.git"
        place = "user" if owner == ADMINISTRATOR else f"orgs/{owner}"
        server.ask(
            "POST", f"{place}/repos", {"name": self.slug.partition("/")[2], "default_branch": "main", **settings}
        )
        for login in (BOT, WRITER):
            self.ask("PUT", f"collaborators/{login}", permission="write")

    def ask(self, method, path, by=ADMINISTRATOR, **body):
        return self.server.ask(method, f"repos/{self.slug}/{path}".rstrip("/"), body or None, by)

    def host(self, repo):
        """Takes a test's repository as main. Its owner pushes with a password, in a setting of that checkout."""
        login = base64.b64encode(f"{ADMINISTRATOR}:{self.server.password}".encode()).decode()
        repo.git("config", "http.extraHeader", f"Authorization: Basic {login}")
        repo.git("remote", "add", "origin", self.remote)
        repo.git("push", "--quiet", "origin", "HEAD:refs/heads/main")
        eventually(lambda: not self.ask("GET", "")["empty"])

    def push(self, repo, files, branch="topic"):
        head = repo.commit(files) if branch == "main" else repo.commit_on(branch, files)
        repo.git("push", "--quiet", "origin", branch)
        return head

    def open_pull(self, repo, files, branch="topic", title="Change", body="", labels=()):
        head = self.push(repo, files, branch)
        number = self.ask("POST", "pulls", WRITER, head=branch, base="main", title=title, body=body)["number"]
        for name in labels:
            self.label(number, name)
        return number, head

    def label(self, number, name, by=WRITER):
        known = (it for page in range(1, 6) for it in self.ask("GET", f"labels?page={page}&limit={PAGE_SIZE}"))
        label = next((it for it in known if it["name"] == name), None) or self.ask(
            "POST", "labels", name=name, color="#eeeeee"
        )
        self.ask("POST", f"issues/{number}/labels", by, labels=[label["id"]])
        return label["id"]

    def status(self, commit, context, state, **more):
        self.ask("POST", f"statuses/{commit}", context=context, state=state, **more)

    def die_when_main_moves(self):
        """Once, after git has moved the branch and before Gitea hears of it."""
        hook = self.server.folder / f"data/gitea-repositories/{self.slug}.git/hooks/reference-transaction"
        is_the_moment = '[ "$1" = committed ] && grep -q refs/heads/main || exit 0'
        hook.write_text(f'#!/bin/sh\n{is_the_moment}\nrm "$0"\nkill -9 {self.server.pid} $PPID\n')
        hook.chmod(0o755)

    def subjects(self, repo):
        repo.git("fetch", "--quiet", "origin")
        return repo.subjects("origin/main")


class Runner:
    def __init__(self, hosted, repo):
        self._hosted, self._repo, self._login = hosted, repo, {}
        token = hosted.ask("POST", "actions/runners/registration-token")["token"]
        runner = self._call("Register", name="scripted", token=token, labels=["shell"])["runner"]
        self._login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def work(self):
        """Runs the jobs that are waiting."""
        while task := self._call("FetchTask").get("task"):
            (job,) = yaml.safe_load(base64.b64decode(task["workflowPayload"]))["jobs"].values()
            done, now = self._run(job["steps"][0]["run"], task["context"]["sha"]), timestamp(time.time())
            rows = [{"time": now, "content": line} for line in done.stdout.splitlines()]
            self._call("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
            ending = {"result": "RESULT_FAILURE" if done.returncode else "RESULT_SUCCESS", "stoppedAt": now}
            step = {"id": 0, "startedAt": now, "logIndex": 0, "logLength": len(rows), **ending}
            self._call("UpdateTask", state={"id": task["id"], "steps": [step], **ending})

    def _run(self, script, commit):
        self._repo.git("fetch", "--quiet", "origin", commit)
        with tempfile.TemporaryDirectory() as folder:
            files = subprocess.run(["git", "archive", commit], cwd=self._repo.path, capture_output=True, check=True)
            subprocess.run(["tar", "-x", "-C", folder], input=files.stdout, check=True)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            return subprocess.run(["sh", "-ec", script], cwd=folder, env={"PATH": os.environ["PATH"]}, **pipes)

    def _call(self, method, **message):
        url = f"{self._hosted.server.url}/api/actions/runner.v1.RunnerService/{method}"
        return httpx.post(url, json=message, headers=self._login, timeout=60).raise_for_status().json()


def add_people(server):
    for login in (BOT, WRITER, STRANGER):
        server.add_user(login)


@pytest.fixture(scope="session")
def gitea_server():
    with ScratchServer(program(), SETTINGS) as server:
        add_people(server)
        yield server


@pytest.fixture
def gitea(gitea_server, monkeypatch, isolated):
    """An empty repository, and the token that this test's commands use."""
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.new_token(BOT))
    monkeypatch.setattr(merging, "PATIENCE_SECONDS", DEADLINE_SECONDS)  # however busy the machine is
    return Hosted(gitea_server)
