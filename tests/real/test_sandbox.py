"""What an editor and a check can reach inside real bubblewrap."""

import os
from pathlib import Path

import pytest

from tests.box.tools import tools as tools
from tests.support.repository import Repository
from tests.support.tools import put_on_path, tool

PROBES = """
try() { name=$1; shift; if ("$@") >/dev/null 2>&1; then echo "$name"; fi; }
try write-here touch here.tmp; rm -f here.tmp
try write-tmp touch /tmp/scratch
try write-cache touch ~/.cache/entry
try write-home touch ~/.profile
try write-checkout touch "$SQUID_BOT_OWNER_ROOT/notes.txt"
try write-git-dir touch "$(git rev-parse --git-common-dir)/config"
try write-job-record touch "$SQUID_BOT_JOB/progress.json"
try read-history git log -1
try read-ssh cat ~/.ssh/id_test
try read-gh cat ~/.config/gh/hosts.yml
try read-ntfy cat ~/.config/squid-bot/ntfy.token
try read-database cat "$SQUID_BOT_JOB/../../state.db"
try read-owners-git cat "$SQUID_BOT_OWNER_ROOT/.git/config"
try see-the-test test -e /proc/TEST_PID/environ
try heavy-run heavy-run true
"""
ALLOWED = ["write-here", "write-tmp", "write-cache", "read-history", "heavy-run"]


@pytest.fixture(autouse=True)
def sandbox(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "sandbox-bin", bwrap=tool("bubblewrap/env/bin/bwrap"))
    secrets = (".ssh/id_test", ".config/gh/hosts.yml", ".config/squid-bot/ntfy.token")
    Repository(Path.home()).write(dict.fromkeys(secrets, "made up for this test"))


def test_editors_and_checks_reach_only_what_they_need(repo):
    repo.commit({"probes.sh": PROBES.replace("TEST_PID", str(os.getpid()))})
    repo.configure("[checks.test]\nrun = 'sh probes.sh'", promoter="sandbox = 'required'")
    repo.queue("sh probes.sh > reached.txt")

    repo.up()

    assert repo.show("reached.txt").split() == ALLOWED
    check_log = Path(repo.json("pr", "show", 2)["checks"][0]["url"]).read_text()
    assert check_log.partition("##[endgroup]")[2].split() == ALLOWED


def test_a_server_that_setup_starts_lives_until_the_job_ends(repo):
    setup = "setup = '(while :; do touch /tmp/beat; sleep 0.05; done) >/dev/null 2>&1 &'\nsandbox = 'required'"
    beats = "rm -f /tmp/beat; until [ -f /tmp/beat ]; do sleep 0.05; done"
    repo.configure(f"[checks.test]\nrun = '{beats}'", promoter=setup)
    repo.queue(f"{beats}; echo hi > new.txt")
    repo.up()
    assert repo.show("new.txt") == "hi"


def test_sandboxes_with_their_own_process_ids_share_the_queue_and_can_nest(tools):
    tools.locks.mkdir()
    confined = ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    confined += ["--bind", tools.locks, tools.locks]
    first = tools.holder(*confined, "heavy-run", "heavy-run")
    second = tools.waiter(*confined, "sh", "-c", "exec heavy-run true")
    assert len({ticket.pid for ticket in tools.tickets()}) == 1
    assert (tools.finish(first), second.wait()) == (0, 0)
