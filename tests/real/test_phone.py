"""The phone channel against the real ntfy. The test plays the phone."""

import json
import os
import re
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from squid_bot.api.operator import Operator
from squid_bot.clock import DAY, MINUTE, Clock
from squid_bot.phone.channel import Channel
from squid_bot.phone.letters import Button, Letter
from squid_bot.phone.service import serving
from squid_bot.store.questions import Choice
from tests.support import ntfy
from tests.support.ntfy import ALERTS, ANSWERS, COMMANDS
from tests.support.tools import put_on_path
from tests.support.waiting import eventually

NO_BAD_WORD = {"test": "! grep -rn BAD --include=*.txt ."}
GOOD_AT_THE_THIRD_RUN = 'if [ "$(grep -c BAD new.txt)" = 2 ]; then echo good > new.txt; else echo BAD >> new.txt; fi'
CHOICES = (Choice("retry", "Try again", "run it again"), Choice("drop", "Drop", "drop it"))
OPEN_TO_ALL = "--auth-default-access=read-write"


class SkippingClock(Clock):
    """The server's time, with pauses that a test can skip."""

    skipped = 0

    def awake(self):
        return super().awake() + self.skipped

    def skip(self, seconds):
        self.skipped += seconds


@pytest.fixture
def serve(repo, tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "programs", ntfy=ntfy.program())
    servers = []

    def serve(comms="", **settings):
        repo.configure(more=f"[comms]\nwake_delay_seconds = 0\n{comms}", **settings)
        servers.append(ntfy.Server(repo))
        return servers[0].start()

    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def start(repo):
    processes = []

    def start(*command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(command, cwd=repo.path, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def server(serve):
    return serve()


def channel_of(repo):
    """As a process that has just started would have it."""
    project = repo.project(SkippingClock())
    channel = Channel({"app": Operator(project)})
    channel.store = project.store  # for the tests to look into
    return channel


@pytest.fixture
def channel(repo, server):
    channel = channel_of(repo)
    channel.catch_up()
    return channel


def exchange(channel, after=2 * MINUTE):
    """One round of the channel's steps, once any pause has passed."""
    channel.desks[0].operator.clock.skip(after)
    channel.catch_up()
    channel.desks[0].errands.run()
    channel.desks[0].questions.follow()
    channel.raise_alerts()
    channel.send_to_phone()


def ask(channel, server):
    channel.store.questions.ask("test:1", "Shall it?", CHOICES)
    exchange(channel)
    return server.received()[-1]


def is_paused(channel):
    return channel.store.controls.get().paused


def record_all_that_reaches(github):
    record, serve = [], github._serve

    def recording(request):
        record.append(f"{request.name} {request.raw_query} {request.body}")
        return serve(request)

    github._serve = recording
    return lambda: "\n".join([*record, github.bare.git("log", "--all", "--patch")])


def comments_on(item):
    return [comment.body for comment in item.comments]


def test_a_tap_on_a_spent_fix_cap_starts_the_fix_run_and_the_pull_request_merges(repo, github, serve, start):
    server = serve(checks="", promoter="max_fix_runs = 1")
    github.host(repo, NO_BAD_WORD)
    record = record_all_that_reaches(github)
    issue = github.items[repo.queue(GOOD_AT_THE_THIRD_RUN)]
    up = start("squid-bot", "up")

    question = server.wait_for("is stuck")
    assert [action["label"] for action in question["actions"]] == ["Try again", "Drop", "Pause"]
    assert "Drop: save the work, close the PR and unqueue the issue" in question["message"]
    assert eventually(lambda: comments_on(issue)) == ["<!-- squid-bot:decision -->\nAn owner decision is awaited."]
    server.tap(question, "Try again")

    server.wait_for("done, “Try again”")
    eventually(lambda: github.pulls[0].merged)
    up.terminate()
    printed = up.communicate()[0]
    assert (github.show("new.txt"), len(repo.json("logs", 1)), up.returncode) == ("good", 3, 0)
    assert comments_on(issue) == ["<!-- squid-bot:decision -->\nThe owner decision was made."]
    assert "An owner decision is awaited" in record()
    assert re.findall(r"(?i)\b(stuck|try again|drop it|fresh budget|question)\b", record()) == []
    assert "tk_" not in printed + server.printed


@pytest.mark.parametrize("killed", ["before the tap", "between the tap and its effect"])
def test_a_tap_is_applied_once_although_up_is_killed(repo, github, serve, start, killed):
    server = serve(checks="", promoter="max_fix_runs = 1")
    github.host(repo, NO_BAD_WORD)
    repo.queue(GOOD_AT_THE_THIRD_RUN)
    repo.up()
    question, questions = server.wait_for("is stuck"), repo.project().store.questions

    if killed == "before the tap":
        server.tap(question, "Try again")
    else:
        with ntfy.hanging_pass(github, lambda: start("squid-bot", "up")) as up:
            server.tap(question, "Try again")
            server.wait_for("got “Try again”")
            up.kill()
            up.wait()
        assert questions.get(1).state == "answered"
    server.tap(question, "Drop")
    repo.up()

    assert (github.show("new.txt"), len(repo.json("logs", 1))) == ("good", 3)
    assert server.titles().count("Question 1: done, “Try again”") == 1
    assert "already answered: Try again" in server.wait_for("Nothing was changed")["message"]


def test_an_agents_question_and_its_typed_answer_reach_the_next_brief_and_never_github(repo, github, serve):
    server = serve(checks="")
    github.host(repo, NO_BAD_WORD)
    record = record_all_that_reaches(github)
    script = repo.path.parent / "agent.sh"  # not in the issue, which is on GitHub
    script.write_text(
        'if grep -q "neither; marmalade" "$SQUID_BOT_BRIEF"; then echo good > new.txt; else echo half > new.txt\n'
        'comms-bot ask "Quince 🍐 damson?" --option Quince --option Damson --context "Orchard ripeness"; fi'
    )
    repo.queue(f"sh {script}")
    repo.up()
    question = server.wait_for("Quince 🍐 damson?")
    assert [action["label"] for action in question["actions"]] == ["Quince", "Damson", "Drop"]

    server.type("1 neither; marmalade")
    repo.up()

    assert github.show("new.txt") == "good"
    assert re.findall(r"(?i)quince|damson|orchard|ripeness|marmalade", record()) == []


def test_status_is_answered_while_a_pass_hangs(repo, github, serve, start):
    server = serve(checks="")
    github.host(repo, NO_BAD_WORD)
    with ntfy.hanging_pass(github, lambda: start("squid-bot", "up")):
        server.type(" Status. ")
        assert "Running: 0 of 2" in server.wait_for("Status of acme/widgets")["message"]


def test_a_notification_links_to_its_page_once_there_is_a_web_url(repo, server, channel):
    assert "click" not in ask(channel, server)
    config = (repo.path / "squid-bot.toml").read_text()
    repo.write({"squid-bot.toml": config.replace("[comms]", '[comms]\nweb_url = "https://box.example.net/squid/"')})
    channel = channel_of(repo)
    channel.store.questions.ask("promoter:7", "And this?", CHOICES, number=7)
    exchange(channel, after=10 * MINUTE)
    assert server.wait_for("And this?")["click"] == "https://box.example.net/squid/r/app/issues/7"


def test_only_the_owner_can_issue_a_command(server, channel):
    tokens = server.tokens
    assert [server.post(COMMANDS, "pause", token).status_code for token in (None, tokens.box, tokens.button)] == [
        403
    ] * 3
    assert [server.post(ALERTS, "fake", token).status_code for token in (None, tokens.button)] == [403] * 2
    server.post(ANSWERS, "pause", tokens.button).raise_for_status()
    exchange(channel)
    assert (is_paused(channel), server.titles()) == (False, ["Nothing was changed"])

    server.type("PAUSE")
    exchange(channel)
    assert is_paused(channel)


def test_a_server_that_allows_anonymous_writes_is_not_obeyed_and_the_owner_is_told(repo, server, channel):
    leaked = ask(channel, server)
    server.restart(OPEN_TO_ALL)
    server.post(COMMANDS, "pause").raise_for_status()
    server.tap(leaked, "Drop")
    channel.store.questions.ask("test:2", "A private matter?", CHOICES)
    for _ in range(3):
        exchange(channel)

    assert server.titles() == [leaked["title"], "The phone cannot be heard"]
    assert "anyone can write squid-commands" in server.received()[-1]["message"]
    (finding,) = (
        finding for finding in json.loads(repo.run("doctor", "--json").stdout) if finding["subject"] == "phone"
    )
    assert (finding["status"], "anyone can write squid-commands" in finding["detail"]) == ("fault", True)
    assert repo.run("run", "--once", program="comms-bot").returncode == 1

    server.restart()
    exchange(channel)
    time.sleep(1)  # the server counts in seconds, and the one in which it was mended is still distrusted
    server.tap(leaked, "Drop")
    exchange(channel)
    assert (is_paused(channel), len(channel.store.questions.open())) == (False, 2)
    server.tap([message for message in server.received() if message["title"] == leaked["title"]][1], "Drop")
    exchange(channel)
    assert channel.store.questions.get(1).answer.key == "drop"


def test_a_right_granted_since_the_last_probe_is_noticed_before_the_command_is_obeyed(server, channel):
    server.grant("everyone", COMMANDS, "write-only")
    server.post(COMMANDS, "pause").raise_for_status()
    exchange(channel, after=0)
    assert (is_paused(channel), server.titles()) == (False, ["The phone cannot be heard"])


def test_a_tap_is_not_obeyed_once_anyone_can_read_the_buttons(server, channel):
    question = ask(channel, server)
    server.grant("everyone", ALERTS, "read-only")
    server.tap(question, "Drop")
    exchange(channel, after=0)
    assert channel.store.questions.get(1).state == "open"
    assert "anyone can read squid-alerts" in server.received()[-1]["message"]


def test_requests_that_overlap_are_each_judged_by_their_own_account(server, channel):
    def answers_to(account):
        return {channel.link.server.allows(account, "read", COMMANDS) for _ in range(400)}

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(answers_to, ["box", "anonymous", "button"] * 2)) == [{True}, {False}, {False}] * 2
    assert server.http.get("/v1/account", auth=server.owner).json()["tier"]["code"] == "squid-bot"


def test_one_mixed_up_answer_does_not_make_the_server_unsafe(server, channel, monkeypatch):
    allows, mix_ups = channel.link.server.allows, [True]

    def mixing_up_once(account, right, topic):
        return mix_ups.pop() if account == "anonymous" and mix_ups else allows(account, right, topic)

    monkeypatch.setattr(channel.link.server, "allows", mixing_up_once)
    server.type("pause")
    exchange(channel, after=0)
    assert (mix_ups, server.titles()) == ([], ["Paused"])


def test_the_server_keeps_a_message_for_a_week(server, channel):
    message = ask(channel, server)
    assert message["expires"] - message["time"] == 7 * DAY


def test_a_command_that_the_server_stores_only_after_the_stream_opened_is_obeyed(server, channel):
    server.restart("--cache-batch-timeout=3s", "--keepalive-interval=5s")
    server.type("pause")
    with serving(channel):
        server.wait_for("Paused")
    assert is_paused(channel)


def test_commands_from_before_the_first_start_are_not_obeyed(repo, server):
    server.type("pause")
    time.sleep(1)  # the server counts in seconds
    repo.run("run", "--once", program="comms-bot", check=True)
    assert (repo.project().store.controls.get().paused, server.titles()) == (False, [])


def test_no_old_pause_runs_again_when_the_server_sends_it_again(repo, server, channel):
    server.type("pause")
    exchange(channel)
    channel.store.controls.resume()
    server.restart()
    exchange(channel_of(repo))
    assert (is_paused(channel), server.titles()) == (False, ["Paused"])


def test_an_alert_raised_offline_waits_in_the_outbox(repo, server, channel):
    server.stop()
    for _ in range(4):
        channel.store.controls.count_run(failed=True)
    exchange(channel)
    offline = repo.run("run", "--once", program="comms-bot")
    assert (offline.returncode, "cannot reach ntfy" in offline.stderr) == (3, True)

    server.start()
    exchange(channel)
    exchange(channel)
    assert server.titles() == ["4 runs in a row have failed"]


def test_a_running_channel_outlives_a_restart_and_up_takes_over_from_it(repo, server, channel, start):
    alone = start("comms-bot", "run")
    server.type("workers 3")
    server.wait_for("Workers: 3")
    assert "already running" in repo.run("run", program="comms-bot").stderr
    server.restart()
    server.type("workers 4")
    server.wait_for("Workers: 4")

    start("squid-bot", "up")
    eventually(lambda: channel.desks[0].operator.status.overview().is_launching)
    alone.terminate()
    assert alone.wait() == 0
    server.type("workers 5")
    server.wait_for("Workers: 5")


def test_a_rate_limited_server_loses_nothing(server, channel):
    limits = ("--visitor-request-limit-burst=5", "--visitor-request-limit-replenish=1h")
    server.take_tier_from("box")
    server.restart("--visitor-request-limit-exempt-hosts=127.0.0.2", *limits)
    for number in range(9):
        channel.desks[0].outbox.post(Letter("test", str(number), "text"))
    channel.send_to_phone()
    assert ("rate-limiting" in str(channel.link.fault), len(channel.desks[0].outbox.waiting())) == (True, 4)

    server.restart()
    exchange(channel)
    assert server.titles() == list("012345678")


def test_a_wrong_token_is_not_tried_again_until_it_is_corrected(repo, server, channel):
    message, right = ask(channel, server), server.tokens.box
    server.paths.token.write_text("tk_" + "x" * 29)
    server.tap(message, "Drop")
    locked_out = channel_of(repo)
    for _ in range(60):  # twice what would lock this address out
        exchange(locked_out, after=5)
    assert "does not know the box's token" in str(locked_out.link.fault)

    server.paths.token.write_text(f"\ufeff {right}\r\n")
    exchange(locked_out, after=0)
    assert server.wait_for("got “Drop”")


def test_a_wrong_button_token_is_told_and_no_dead_button_is_sent(repo, server, monkeypatch):
    monkeypatch.setenv("SQUID_BOT_NTFY_BUTTON_TOKEN", "tk_" + "x" * 29)
    told = ask(channel_of(repo), server)
    assert (len(server.received()), "the button's token" in told["message"]) == (1, True)


@pytest.mark.parametrize("text", ["🦑" * 5000, '"\n' * 5000, "x" * 4096], ids=["emoji", "escapes", "one too many"])
def test_a_long_message_with_emoji_in_its_title_arrives_cut_to_fit(server, channel, text):
    channel.desks[0].outbox.post(Letter("test", "Blæk 🦑\r\nX: y", text, buttons=(Button("🦑" * 80, "body"),) * 3))
    channel.send_to_phone()
    (message,) = server.received()
    assert (message["title"], message["message"][-1], len(message["actions"])) == ("Blæk 🦑 X: y", "…", 3)
    assert 3000 < len(message["message"].encode()) <= 4095


def test_a_letter_that_the_server_refuses_does_not_hold_up_the_next(server, channel):
    channel.desks[0].outbox.post(Letter("test", "Four buttons", "text", buttons=(Button("a", "b"),) * 4))
    server.type("what\x85now?")
    exchange(channel)
    assert (server.titles(), len(channel.desks[0].outbox.waiting())) == (["Commands"], 1)


def test_only_the_owner_can_steer_and_a_single_round_does_it(repo, server):
    repo.queue("true")
    repo.run("run", "--once", program="comms-bot", check=True)
    for token in (server.tokens.box, server.tokens.button):
        assert server.post(COMMANDS, "steer 1 Not from the owner", token).status_code == 403
    server.type("steer 1 Keep the CSV header")
    eventually(lambda: (repo.run("run", "--once", program="comms-bot", check=True), server.titles())[1])
    assert [request.text for request in repo.project().store.requests.all()] == ["Keep the CSV header"]


def test_setup_keeps_its_secrets_private_and_replaces_them_only_when_forced(repo, server):
    files = [server.paths.token, server.paths.button_token, *server.paths.server_dir.iterdir()]
    assert {stat.S_IMODE(os.stat(path).st_mode) for path in files} == {0o600}
    assert server.owner[1] not in server.printed + server.config.read_text()
    assert "is private" in repo.squid("doctor")
    old = server.tokens

    assert (repo.run("setup", program="comms-bot").returncode, server.tokens) == (1, old)
    repo.run("setup", "--force", program="comms-bot", check=True)
    server.restart()
    assert server.post(ANSWERS, "x", old.button).status_code == 401
    repo.run("digest", "--send", program="comms-bot", check=True)
    assert server.titles() == ["Merged nothing. (my project)"]


def test_a_forced_setup_that_fails_keeps_the_old_secrets(repo, server):
    server.stop()
    (server.paths.server_dir / "auth.db").write_text("not a database")
    before = (server.tokens, server.owner, server.config.read_text())
    result = repo.run("setup", "--force", program="comms-bot")
    assert (result.returncode, "not a database" in result.stderr) == (2, True)
    assert (server.tokens, server.owner, server.config.read_text()) == before


def test_a_second_repository_shares_the_server_through_topics_with_a_suffix(repo, server):
    topics = "".join(f'{name}_topic = "squid-{name}-web"\n' for name in ("alerts", "commands", "answers"))
    repo.configure(more=f'[comms]\nserver = "{server.url}"\n{topics}')
    assert "is private" in repo.squid("doctor")


def test_a_topic_whose_name_begins_the_others_gets_no_right_to_them(repo, serve):
    serve(comms='answers_topic = "squid"')
    assert "is private" in repo.squid("doctor")
