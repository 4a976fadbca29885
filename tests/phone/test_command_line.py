"""`comms-bot`, its config, and its place in `up`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from squid_bot.cli import comms_bot
from squid_bot.config.comms import Comms
from squid_bot.config.load import load_config
from squid_bot.errors import UsageError
from squid_bot.phone.ntfy import Tokens
from squid_bot.phone.setup import ListenAddress, point_config_at
from tests.support.waiting import eventually


def invoke(*arguments):
    return CliRunner().invoke(comms_bot.command, arguments, catch_exceptions=False).output


def test_inside_a_run_ask_leaves_a_file_and_opens_no_database(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUID_BOT_OUTBOX", str(tmp_path))
    invoke("ask", "Which?", "--option", "A", "--option", "B", "--context", "Both work")
    left = json.loads((tmp_path / "question.json").read_text())
    assert left == {"question": "Which?", "context": "Both work", "options": ["A", "B"]}
    assert not (tmp_path / "state").exists()
    with pytest.raises(UsageError, match="room for 3 options"):
        invoke("ask", "Which?", *["--option", "A"] * 4)


def test_outside_a_run_ask_goes_to_the_inbox_and_can_wait_for_the_answer(repo):
    questions = repo.project().store.questions
    with subprocess.Popen(["comms-bot", "ask", "Deploy?", "--wait"], cwd=repo.path, stdout=subprocess.PIPE) as asking:
        (question,) = eventually(questions.open)
        questions.answer(question.id, "yes: after lunch")
        assert asking.communicate()[0] == b"Yes\nafter lunch\n"
    assert questions.live() == {}


def test_up_imports_nothing_of_the_channel_when_none_is_configured(repo):
    repo.configure()
    command = [sys.executable, "-X", "importtime", "-m", "squid_bot", "up", "--until-idle"]
    imports = subprocess.run(command, cwd=repo.path, capture_output=True, text=True, check=True).stderr
    assert ("squid_bot.fleet.daemon" in imports, "squid_bot.phone.channel" in imports) == (True, False)


def test_a_hook_works_without_a_server(repo, monkeypatch):
    repo.configure(more="[comms]\nhook = 'cat > told.json'")
    monkeypatch.chdir(repo.path)
    invoke("ask", "Deploy?")
    assert "Deploy?" in invoke("run", "--dry-run")
    assert not (repo.path / "told.json").exists()
    invoke("run", "--once")
    assert json.loads((repo.path / "told.json").read_text())["title"] == "Question 1: Deploy?"


@pytest.mark.parametrize("text", ["0.0.0.0", "[::]:80", "8.8.8.8:2586", "ntfy.example.com", ":2586", "127.0.0.1:99999"])
def test_setup_refuses_an_address_that_is_not_private(text):
    with pytest.raises(UsageError):
        ListenAddress.parse(text)


def test_setup_takes_vpn_and_loopback_addresses():
    typed = (" 100.64.0.7 ", "http://localhost:99/", "fd7a::1", "[::1]:80")
    assert [str(ListenAddress.parse(text)) for text in typed] == [
        "100.64.0.7:2586",
        "127.0.0.1:99",
        "[fd7a::1]:2586",
        "[::1]:80",
    ]


def test_setup_without_ntfy_says_how_to_get_it_and_writes_nothing(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(repo.path)
    monkeypatch.setattr("shutil.which", lambda _: None)
    with pytest.raises(UsageError, match="`ntfy` is not on PATH"):
        invoke("setup")
    assert (list((tmp_path / "home").iterdir()), repo.git("status", "--porcelain")) == ([], "")


def test_setup_keeps_the_rest_of_a_config_as_people_save_it(tmp_path):
    path = tmp_path / "squid-bot.toml"
    path.write_bytes("\ufeff# mine\r\n[Comms.counters]\r\nlines = 'wc -l'\r\n".encode())
    point_config_at(path, "http://127.0.0.1:1", None)
    assert load_config(path).comms == Comms(server="http://127.0.0.1:1", counters={"lines": "wc -l"})
    assert "# mine" in path.read_text()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('server = "127.0.0.1:2586"', "line 2: comms.server"),
        ('alerts_topic = "a/b"', "line 2: comms.alerts_topic"),
        ('digest_at = "25:00"', "line 2: comms.digest_at"),
        ('answers_topic = "squid-commands"', "topics must differ"),
        ('timezone = "Mars/Olympus"', "Mars/Olympus"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, complaint):
    (tmp_path / "squid-bot.toml").write_text(f"[comms]\n{line}\n")
    with pytest.raises(UsageError, match=complaint):
        load_config(tmp_path / "squid-bot.toml")


def test_a_bad_token_file_is_named_and_never_quoted(tmp_path):
    paths = Comms(token_file="box.token").secret_paths(tmp_path / "squid-bot.toml")
    assert paths[:2] == (tmp_path / "box.token", Path.home() / ".config/squid-bot/ntfy-button.token")
    with pytest.raises(UsageError, match=r"no ntfy token in .*box\.token"):
        Tokens.read(paths)
    paths.token.write_text("tk_secret\ntk_other")
    with pytest.raises(UsageError, match="one ntfy token") as refusal:
        Tokens.read(paths)
    assert "tk_" not in str(refusal.value)
