"""A database that is damaged, or from a newer version, is refused and keeps every byte."""

import sqlite3
from contextlib import closing, suppress

import pytest

from squid_bot.errors import Refused, UsageError
from squid_bot.fleet.daemon import Daemon
from squid_bot.setup.recovery import recover
from squid_bot.store.database import Unusable
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord
from tests.store.wrecking import bytes_of, garble, used_database, wreck_page_of, write_and_die


@pytest.fixture
def path(repo):
    return used_database(repo)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"title":', b'"title"?'), (b"findable", b"f\xffndable"), (b"CREATE", b"CR\xffATE")],
)
def test_garbled_bytes_in_a_sound_page_are_damage_too(repo, path, old, new):
    garble(path, old, new)
    with pytest.raises(Unusable, match="is damaged"):
        repo.project().forge.issues()


def test_a_file_that_was_cut_short_is_damaged(repo, path):
    path.write_bytes(path.read_bytes()[:10_000])
    with pytest.raises(Unusable, match="is damaged"):
        repo.project().store.ledger.after(0)


def test_another_programs_database_is_not_taken_over(tmp_path, clock):
    path = tmp_path / "theirs.db"
    with closing(sqlite3.connect(path)) as theirs:
        theirs.execute("CREATE TABLE recipes (name)")
    before = path.read_bytes()
    with pytest.raises(Unusable, match="not a database of squid-bot's"):
        Store(path, "owner/repo", clock)
    assert path.read_bytes() == before


def run_until(project, mishap, found):
    """A daemon whose first reading is followed by the mishap, and which then tries to write."""

    def carry_on():
        mishap()
        found.append(bytes_of(project.paths.database))
        with suppress(Exception):
            project.forge.issues()
        with suppress(Exception):
            project.store.ledger.add("note", None, "carrying on")

    Daemon(project, ["integrase"], print).run(on_first_contact=carry_on)


def test_a_running_daemon_that_meets_damage_stops_and_writes_no_more(repo, path):
    found = []
    with pytest.raises(Unusable, match="is damaged"):
        run_until(repo.project(), lambda: write_and_die(path, "UPDATE records SET body = '{'"), found)
    assert [bytes_of(path)] == found


def test_a_running_daemon_stops_when_a_newer_version_takes_the_database(repo, path):
    with pytest.raises(Unusable, match="newer"):
        run_until(repo.project(), lambda: write_and_die(path, "PRAGMA user_version = 999"), [])


@pytest.mark.parametrize(("old", "new", "events"), [(b'"title":', b'"tytle":', 300), (b"SQLite format", b"?" * 13, 0)])
def test_recover_leaves_out_what_cannot_be_read(repo, path, old, new, events):
    garble(path, old, new)
    with pytest.raises(UsageError, match="squid-bot recover"):
        repo.project().forge.issue(1)
    assert (recover(repo.project()).events, repo.project().forge.issues()) == (events, [])


def test_recover_saves_the_files_of_a_run_whose_record_is_lost_and_queues_its_issue(repo, path):
    project = repo.project()
    project.runner.worktree(1).create(project.clone.fetch("main"))
    (project.runner.worktree(1).path / "new.txt").write_text("half done")
    project.store.items.put(IssueRecord(1, "Running", "", 0, 0, state="running", run=7))
    project.store.database.close()
    wreck_page_of(path, b"event 100 of")

    recover(repo.project())

    assert repo.project().store.items.get(1).state == "queued"
    assert project.clone.read("refs/squid/work/issue-1/recovered", "new.txt") == "half done"


def test_recover_leaves_a_sound_or_a_newer_database_alone(repo, path):
    with pytest.raises(Refused, match="not damaged"):
        recover(repo.project())
    write_and_die(path, "PRAGMA user_version = 999")
    with pytest.raises(Unusable, match="newer"):
        recover(repo.project())
