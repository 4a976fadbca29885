"""A database that is damaged, or from a newer version, is refused and keeps every byte."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from squid_bot.errors import Refused
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.recovery import recover
from squid_bot.outlook import Outlook
from squid_bot.store.damage import Unusable, suspicion_of
from squid_bot.store.store import Store
from squid_bot.store.work import Item
from tests.support.fleet import settle

# Its last write is still in the write-ahead log, which the next connection to close would copy into the file.
KILLED_WRITER = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); os._exit(0)"
A_WRITE = "INSERT INTO counters VALUES ('last', 1)"


@pytest.fixture
def path(repo):
    repo.configure()
    project = repo.project()
    project.forge.create_issue("A findable title", "", ["squid:ready"])
    with project.store.transaction():
        for n in range(300):
            project.store.ledger.add("note", n, f"event {n} of a long history")
    project.store.database.close()
    return project.paths.database


def write_and_die(path, sql):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, path, sql], check=True)


def wreck_page_of(path, text):
    content = bytearray(path.read_bytes())
    start = content.rindex(text) // 4096 * 4096
    content[start : start + 4096] = b"\xff" * 4096
    path.write_bytes(content)


def garble(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def bytes_of(path):
    return path.read_bytes(), path.with_name(f"{path.name}-wal").read_bytes()


def assert_refused(repo, path, words, *command):
    before = bytes_of(path)
    result = repo.run(*command)
    assert (result.returncode, words in result.stderr, str(path) in result.stderr) == (2, True, True), result.stderr
    assert bytes_of(path) == before


def test_a_command_that_meets_a_wrecked_page_refuses_and_so_does_one_that_would_not_meet_it(repo, path):
    wreck_page_of(path, b"A findable title")
    write_and_die(path, A_WRITE)
    assert_refused(repo, path, "squid-bot recover", "status")
    assert_refused(repo, path, "squid-bot recover", "promoter-bot", "pause")


def test_up_does_not_start_on_damage_in_a_part_that_it_would_never_read(repo, path):
    wreck_page_of(path, b"event 100 of")
    write_and_die(path, A_WRITE)
    assert_refused(repo, path, "is damaged", "up", "--until-idle")


def test_a_newer_database_is_refused_with_its_log_untouched(repo, path):
    write_and_die(path, "PRAGMA user_version = 999")
    assert_refused(repo, path, "Upgrade squid-bot", "status")


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"title":', b'"title"?'), (b'"title":', b'"tytle":'), (b"findable", b"f\xffndable"), (b"CREATE", b"CR\xffATE")],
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


class Forgiving:
    """A loop that carries on after any error."""

    name = "forgiving"

    def __init__(self, project, mishap):
        self.project, self.mishap, self.found = project, mishap, None

    def tick(self):
        assert self.found is None, "the daemon went on"
        self.mishap()
        self.found = bytes_of(self.project.paths.database)
        with suppress(Exception):
            self.project.forge.issues()
        with suppress(Exception):
            self.project.store.ledger.add("note", None, "carrying on")
        return Outlook(busy=True)


def test_a_running_daemon_that_meets_damage_stops_and_writes_no_more(repo, path, clock):
    project = repo.project(clock)
    loop = Forgiving(project, lambda: write_and_die(path, "UPDATE records SET body = '{'"))
    with pytest.raises(Unusable, match="is damaged"):
        Daemon(project, [loop], print).run(until_idle=True)
    assert bytes_of(path) == loop.found


def test_a_running_daemon_stops_when_a_newer_version_takes_the_database(repo, path, clock):
    project = repo.project(clock)
    loop = Forgiving(project, lambda: write_and_die(path, "PRAGMA user_version = 999"))
    with pytest.raises(Unusable, match="newer"):
        Daemon(project, [loop], print).run(until_idle=True)


def test_recover_saves_all_but_the_wrecked_page_and_keeps_the_original(repo, path):
    wreck_page_of(path, b"event 100 of")
    write_and_die(path, "DELETE FROM counters")
    before = bytes_of(path)

    printed = repo.squid("recover")

    project = repo.project()
    project.store.database.check(thoroughly=True)
    numbers = [event.number for event in project.store.ledger.after(0)]
    assert (numbers[0], numbers[-1], 100 in numbers, len(numbers) > 200) == (0, 299, False, True)
    assert (project.forge.issue(1).title, project.forge.create_issue("Next", "", [])) == ("A findable title", 2)
    (original,) = path.parent.glob("damaged-*/state.db")
    assert (bytes_of(original), str(original.parent) in printed) == (before, True)


@pytest.mark.parametrize(("old", "new", "events"), [(b'"title":', b'"tytle":', 300), (b"SQLite format", b"?" * 13, 0)])
def test_recover_leaves_out_what_cannot_be_read(repo, path, old, new, events):
    garble(path, old, new)
    with pytest.raises(Unusable):
        repo.project().forge.issues()
    assert (recover(repo.project()).events, repo.project().forge.issues()) == (events, [])


def test_recover_saves_the_files_of_a_run_whose_record_is_lost_and_queues_its_issue(repo, path):
    project = repo.project()
    project.runner.worktree(1).create(project.clone.fetch("main"))
    (project.runner.worktree(1).path / "new.txt").write_text("half done")
    project.store.items.put(Item(1, "Running", "", 0, 0, state="running", run=7))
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


def test_a_restored_copy_is_accepted(repo, path, tmp_path):
    copy = shutil.copy(path, tmp_path / "copy.db")
    wreck_page_of(path, b"A findable title")
    assert repo.run("status").returncode == 2
    move_away(path, tmp_path)
    shutil.copy(copy, path)
    assert [issue.title for issue in repo.project().forge.issues()] == ["A findable title"]
    assert not suspicion_of(path).exists()


def move_away(path, folder):
    for file in (path, *path.parent.glob(f"{path.name}-*")):
        file.rename(folder / file.name)


def test_a_fresh_database_does_not_take_old_jobs_results_for_its_own(repo, tmp_path):
    repo.configure(promoter="max_fix_runs = 0")
    repo.queue("echo good > first.txt")
    settle(repo)
    move_away(repo.project().paths.database, tmp_path)
    repo.queue("echo BAD > second.txt")

    printed = settle(repo)

    assert "test failed" in printed
    assert "second.txt" not in repo.git("ls-tree", "--name-only", "main")
