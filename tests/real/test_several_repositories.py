"""Several repositories, real daemons and the real ntfy. The test plays the phone."""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from squid_bot.clock import start_of_day
from squid_bot.config.fleet_file import fleet_file
from tests.support import ntfy
from tests.support.fleet import files_on, runs
from tests.support.repository import Repository
from tests.support.several import json_from_anywhere, registered, running, write_fleet_file
from tests.support.tools import put_on_path, tool
from tests.support.waiting import eventually

# It asks, and then writes down the answer that it was given.
ASKS = 'grep -o "chosen[-]for-[a-z]*" "$SQUID_BOT_BRIEF" | sort -u > answer.txt; [ -s answer.txt ]'
ASKS += " || { rm answer.txt; comms-bot ask Which? --option chosen-$(echo for)-$(cat name.txt); }"
SPENDS = 'echo "{\\"usd\\": $SQUID_BOT_BUDGET_USD}" > "$SQUID_BOT_OUTBOX/cost.json"; touch $SQUID_BOT_ISSUE.txt'
AT_ONCE = "[comms]\nwake_delay_seconds = 0\n"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "programs", ntfy=ntfy.program())
    servers = []

    def serve(repo, *flags):
        servers.append(ntfy.Server(repo, *flags))
        return servers[0].start()

    yield serve
    for server in servers:
        server.stop()


def state_of_question(repo):
    return (question := repo.project().store.questions.get(1)) and question.state


def has_written_its_answer(repo):
    return "answer.txt" in files_on(repo)


def test_separate_daemons_share_the_default_topics_and_no_answer_crosses_over(tmp_path, serve):
    api = registered(tmp_path, "api", more=AT_ONCE)
    server = serve(api)
    web = registered(tmp_path, "web", more=f"{AT_ONCE}server = '{server.url}'")
    with running(web, "up"):
        with running(api, "up"):
            server.type("status")
            eventually(lambda: "Status of the fleet" in server.titles() or server.type("status") or time.sleep(1))
            for repo in (api, web):
                repo.squid("issue", "add", "Ask", "--body", f"RUN {ASKS}")
            questions = [server.wait_for(f"Question {name}/1: ") for name in ("api", "web")]

            server.type("1 1")
            eventually(lambda: any("api/1, web/1" in it["message"] for it in server.received()))
            assert (state_of_question(api), state_of_question(web)) == ("open", "open")

            server.tap(questions[0], "chosen-for-api")
            eventually(lambda: has_written_its_answer(api))
            assert state_of_question(web) == "open"
        server.type("web/1 1")
        eventually(lambda: has_written_its_answer(web))
    assert (api.show("answer.txt"), web.show("answer.txt")) == ("chosen-for-api", "chosen-for-web")


def test_topics_that_are_shared_in_part_are_refused(tmp_path, serve):
    api = registered(tmp_path, "api", more=AT_ONCE)
    server = serve(api)
    api.run("run", "--once", program="comms-bot", check=True)
    web = registered(tmp_path, "web", more=f"[comms]\nserver = '{server.url}'\nalerts_topic = 'web-alerts'")
    for arguments in (("up", "--until-idle"), ("doctor", "--quick")):
        result = web.run(*arguments)
        assert (result.returncode != 0, "could reach the wrong one" in result.stdout + result.stderr) == (True, True)


def test_a_button_that_the_last_release_sent_still_works_and_nothing_is_obeyed_twice(tmp_path, serve):
    api = Repository.create(tmp_path / "api")
    api.configure(more=AT_ONCE)
    server, programs = serve(api), tool("release/env/bin/comms-bot").parent

    def old(program, *arguments):
        api.run(*arguments, program=programs / program, check=True)

    old("comms-bot", "ask", "Which?", "--option", "This")
    old("comms-bot", "run", "--once")
    server.type("pause")
    old("comms-bot", "run", "--once")
    old("promoter-bot", "resume")
    question = server.wait_for("Question 1: ")
    server.tap(question, "This")

    api.squid("repo", "add")
    web = registered(tmp_path, "web", more=f"{AT_ONCE}server = '{server.url}'")
    web.run("ask", "Which?", "--option", "That", program="comms-bot", check=True)
    web.run("run", "--once", "--all", program="comms-bot", check=True)

    assert any(it.startswith("Question api/1: ") and "“This”" in it for it in server.titles()), server.titles()
    assert (state_of_question(web), api.project().store.controls.get().paused) == ("open", False)


class KilledFleet:
    """`up --all`, killed at random moments."""

    def __init__(self, seed):
        self.chance, self.kills = random.Random(seed), 0

    def run_until(self, condition):
        eventually(lambda: self._live_once(condition))

    def _live_once(self, condition):
        """Each life may be longer than the last, so that even a slow machine gets there."""
        up = Repository(Path.home()).start("up", "--all", stdout=subprocess.DEVNULL)
        try:
            time.sleep(self.chance.uniform(0.5, 3 + self.kills))
            assert up.poll() is None, "the fleet ended by itself"
        finally:
            os.kill(up.pid, signal.SIGKILL)
            up.wait()
        self.kills += 1
        return condition()


def spent_by_day(repos):
    days = Counter()
    for run in (run for repo in repos for run in runs(repo)):
        days[start_of_day(run.started_at)] += run.usd or 0
    return days


@pytest.mark.timeout(1800)
def test_five_repositories_under_kills_one_broken_and_one_on_a_failing_forge(tmp_path, serve, github, monkeypatch):
    monkeypatch.delenv("SQUID_BOT_REPO")
    write_fleet_file(f"[promoter]\nmax_workers = 3\nmax_day_usd = 6\n{AT_ONCE}")
    sound = {name: registered(tmp_path, name, promoter="max_run_usd = 1") for name in ("api", "cli", "web")}
    broken, failing = registered(tmp_path, "broken"), Repository.create(tmp_path / "failing")
    failing.configure(checks="", more=f"[repository]\nslug = '{github.slug}'")
    github.host(failing, {"test": "true"})
    failing.squid("repo", "add")
    github.fail("", times=10**9)
    broken.write({"squid-bot.toml": "[promoter"})
    server = serve(sound["api"], "--all")
    for repo in sound.values():
        for script in (ASKS, *[SPENDS] * 4):
            repo.queue(script)
    fleet = KilledFleet(seed=1)

    def is_at_the_cap():
        gates = [repo.project().store.gate.get() for repo in sound.values()]
        is_still = all(run.ended_at for repo in sound.values() for run in runs(repo))
        return is_still and all("the fleet's $6" in (gate.reason or "") for gate in gates)

    fleet.run_until(is_at_the_cap)
    # While pull requests are open, $1 is kept back for a fix, and a new edit needs $1 beyond that.
    assert 4 < max(spent_by_day(sound.values()).values()) <= 6.0001

    fleet_file().write_text(fleet_file().read_text().replace("max_day_usd = 6", "max_day_usd = 30"))
    fleet.run_until(lambda: all(any(f"Question {name}/1: " in it for it in server.titles()) for name in sound))
    server.type("1 1")
    server.type("api/1 1")
    server.type("cli 1 1")
    server.tap(server.wait_for("Question web/1: "), "chosen-for-web")
    fleet.run_until(lambda: all(len(repo.json("recap")["merged"]) == 5 for repo in sound.values()))

    assert {name: repo.show("answer.txt") for name, repo in sound.items()} == {it: f"chosen-for-{it}" for it in sound}
    assert [len(repo.subjects()) for repo in sound.values()] == [3 + 5] * 3
    assert any("api/1, broken/1, cli/1, web/1" in it["message"] for it in server.received())
    errors = {it["name"]: it["error"] for it in json_from_anywhere("status", "--all")["repositories"]}
    assert ("not valid TOML" in errors["broken"], bool(errors["failing"])) == (True, True), errors
    print(f"{fleet.kills} kills, ${sum(spent_by_day(sound.values()).values()):.2f} spent")
