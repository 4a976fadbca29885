"""The real commands on a damaged or newer database, and the ways to recover."""

import shutil

import pytest

from squid_bot.store.database import suspicion_of
from tests.store.wrecking import A_WRITE, bytes_of, move_away, used_database, wreck_page_of, write_and_die
from tests.support.fleet import settle


@pytest.fixture
def path(repo):
    return used_database(repo)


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


def test_a_restored_copy_is_accepted(repo, path, tmp_path):
    copy = shutil.copy(path, tmp_path / "copy.db")
    wreck_page_of(path, b"A findable title")
    assert repo.run("status").returncode == 2
    move_away(path, tmp_path)
    shutil.copy(copy, path)
    assert [issue.title for issue in repo.project().forge.issues()] == ["A findable title"]
    assert not suspicion_of(path).exists()


def test_a_fresh_database_does_not_take_old_jobs_results_for_its_own(repo, tmp_path):
    repo.configure(promoter="max_fix_runs = 0")
    repo.queue("echo good > first.txt")
    settle(repo)
    move_away(repo.project().paths.database, tmp_path)
    repo.queue("echo BAD > second.txt")

    printed = settle(repo)

    assert "test failed" in printed
    assert "second.txt" not in repo.git("ls-tree", "--name-only", "main")
