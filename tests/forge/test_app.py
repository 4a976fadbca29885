"""Logging in as a GitHub App."""

import os
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.errors import UsageError
from squid_bot.fleet.preflight import check_agents
from squid_bot.fleet.repository import Repository
from squid_bot.forge.protocol import Denied
from squid_bot.jobs.sandbox import landlock
from squid_bot.redaction import redact
from tests.support.fleet import settle, tick
from tests.support.github.app import key_named, pem
from tests.support.github.bot import Bot
from tests.support.waiting import eventually

APP_ID, KEY_FILE = "SQUID_BOT_GITHUB_APP_ID", "SQUID_BOT_GITHUB_APP_KEY_FILE"


@pytest.fixture
def app(github, monkeypatch, tmp_path):
    """GH_TOKEN is set too, and must not be used."""
    (tmp_path / "keys").mkdir()
    for name, value in github.install_app(tmp_path / "keys").items():
        monkeypatch.setenv(name, value)
    github.tokens.clear()
    return github.app


@pytest.fixture
def forge(github, app, clock, tmp_path):
    github.start({"test": "success"})
    return Repository(tmp_path, clock).forge


def host(repo, github, **settings):
    repo.configure(checks="", **settings)
    github.host(repo, {"test": "true"})
    repo.git("remote", "remove", "origin")  # so that git goes over HTTP, with the token


def test_a_day_with_tokens_that_expire_has_no_failed_request_or_push(repo, github, app, clock):
    host(repo, github)
    project, began = repo.project(clock), clock.now()
    issues = []
    while clock.now() < began + DAY:
        issues.append(github.open_issue(body=f"RUN touch {len(issues)}.txt", labels=["squid:ready"]))
        eventually(lambda: tick(project) and issues[-1].state == "closed")
        for _ in range(12):
            clock.sleep(11 * MINUTE)
            tick(project)
    assert (github.refused, project.store.ledger.of_kind("fault")) == ([], [])
    assert [(pr.merged, pr.author) for pr in github.pulls] == [(True, "fleet[bot]")] * len(issues)
    assert (len(issues), github.count("POST .*git-receive-pack") >= len(issues)) == (11, True)
    assert 24 <= len(app.granted) <= 33
    assert {tuple(repositories) for _, repositories in app.granted} == {("widgets",)}


def test_the_owner_can_approve_what_the_app_opens(repo, github, app):
    host(repo, github)
    github.protection.approvals = 1
    github.open_issue(body="RUN touch new.txt", labels=["squid:ready"])
    settle(repo)
    github.pulls[0].review("APPROVED", by="owner")
    settle(repo)
    assert github.pulls[0].merged


def test_a_revoked_token_is_replaced_within_the_request(github, forge):
    issue = github.open_issue()
    forge.issues()
    github.tokens.clear()
    forge.add_comment(issue.number, "Once")
    assert [comment.ours for comment in forge.comments(issue.number)] == [True]


def test_while_no_new_token_can_be_had_the_old_one_serves_to_its_end(github, app, forge, clock):
    forge.issues()
    clock.sleep(50 * MINUTE)
    github.fail("access_tokens", times=3)
    forge.issues()
    clock.sleep(2 * MINUTE)
    forge.issues()
    assert (github.refused, len(app.granted)) == ([], 2)


def test_after_a_long_sleep_git_gets_a_new_one_too(github, app, clock, tmp_path):
    github.start()
    clone = Repository(tmp_path, clock).clone
    tip = clone.fetch("main")
    clock.suspend(9 * HOUR)
    clone.push(tip, "squid/copy")
    assert (github.bare.tip("squid/copy"), github.refused) == (tip, [])
    assert redact(f"x{app.granted[-1][0]}") == "x[redacted]"


def test_a_key_as_people_save_it_works(app, forge):
    app.key_file.write_bytes(b"\xef\xbb\xbf" + app.key_file.read_bytes().replace(b"\n", b" \r\n"))
    assert forge.issues() == []


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda app, env: env.delenv(KEY_FILE), f"needs {KEY_FILE} too"),
        (lambda app, env: env.delenv(APP_ID), f"needs {APP_ID} too"),
        (lambda app, env: env.setenv(APP_ID, "123"), "of the same App"),
        (lambda app, env: env.setenv(KEY_FILE, app.key_file.read_text()), "holds the key itself"),
        (lambda app, env: app.key_file.unlink(), "No such file"),
        (lambda app, env: app.key_file.write_text("a client secret"), "is not an App's private key"),
        (lambda app, env: app.key_file.write_bytes(pem(key_named("app"), BestAvailableEncryption(b"x"))), "passphrase"),
        (lambda app, env: app.key_file.write_bytes(pem(key_named("another"))), "of the same App"),
        (lambda app, env: setattr(app, "installed", False), "not installed on acme/widgets"),
    ],
)
def test_a_login_that_cannot_work_names_the_cause(github, app, monkeypatch, tmp_path, spoil, words):
    spoil(app, monkeypatch)
    with pytest.raises(Denied, match=words) as raised:
        Repository(tmp_path).forge.issues()
    assert "MII" not in str(raised.value)


@pytest.mark.skipif(bool(landlock.why_unavailable()), reason="this kernel has no Landlock")
def test_an_agent_gets_neither_the_key_nor_a_token_even_where_the_config_opens_both(repo, github, app):
    opened = f"sandbox = 'required'\npass_env = ['SQUID_BOT_*', 'GIT_*']\nsandbox_readable = ['{app.key_file.parent}']"
    (app.key_file.parent / "open.txt").write_text("open to it")
    host(repo, github, promoter=opened)
    github.open_issue(
        body=f"RUN (cat {app.key_file.parent}/*; env | grep -e APP -e ghs_) > seen.txt; true", labels=["squid:ready"]
    )
    settle(repo)
    assert github.show("seen.txt") == "open to it"


def test_copy_files_may_not_match_the_key(repo, github, app, monkeypatch):
    repo.configure(checks="", promoter="copy_files = ['*.pem']")
    monkeypatch.setenv(KEY_FILE, str(app.key_file.rename(repo.path / "app.pem")))
    with pytest.raises(UsageError, match="would hand agents the App's key"):
        check_agents(repo.project())


def test_a_fixer_gets_a_token_of_its_own_and_not_the_key(github, app, clock, tmp_path):
    github.start({"test": "success"})
    bot = Bot(tmp_path, clock)
    bot.configure("fixer = 'env > given; true'")
    github.open_pr(checks={"test": "failure"})
    eventually(lambda: bot.tick() and bot.events("fixer-ended"))
    given = dict(line.split("=", 1) for line in (tmp_path / "given").read_text().splitlines())
    assert (given["GH_TOKEN"], KEY_FILE in given) == (app.granted[-1][0], False)


def test_a_service_logs_in_as_the_same_app(repo, github, app, monkeypatch):
    monkeypatch.setenv(KEY_FILE, os.path.relpath(app.key_file, repo.path))
    unit = repo.squid("service", "install", "--dry-run")
    assert (f'"{APP_ID}={app.id}"' in unit, f'"{KEY_FILE}={Path(app.key_file)}"' in unit) == (True, True)
