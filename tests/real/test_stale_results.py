"""A result counts only for the commands, and the database, that it came from."""

import shutil

from tests.support.fleet import settle


def set_check(repo, before, after):
    """The config is edited and not yet committed."""
    repo.write({"squid-bot.toml": (repo.path / "squid-bot.toml").read_text().replace(before, after)})


def test_correcting_a_checks_command_runs_it_again_on_main(repo):
    repo.configure(checks='[checks.test]\nrun = "test -e nots.txt"')
    settle(repo)
    set_check(repo, "nots.txt", "notes.txt")
    number = repo.queue("echo hi > new.txt")
    output = settle(repo)
    assert repo.project().forge.state_of(number) == "closed", output


def test_a_pass_of_a_checks_old_command_does_not_count(repo):
    repo.configure(checks='[checks.test]\nrun = "echo todo"')
    repo.queue("echo BAD > new.txt")
    repo.write({"new.txt": "in the way of the merge"})
    settle(repo)
    (repo.path / "new.txt").unlink()
    set_check(repo, "echo todo", "! grep -r BAD --include=*.txt .")
    output = settle(repo)
    assert repo.project().forge.state_of(2) != "merged", output


def test_a_new_database_does_not_take_over_the_old_ones_runs_and_check_results(repo, tmp_path):
    repo.configure(more=f"[shepherd]\nstate_path = '{tmp_path}/volatile/shepherd.json'")
    repo.queue("echo fine > a.txt")
    settle(repo)

    shutil.rmtree(tmp_path / "volatile")
    repo.queue("echo BAD > b.txt")
    repo.queue("echo BAD > b.txt")
    output = settle(repo)

    assert "b.txt" not in repo.git("ls-files"), output
    assert "test failed" in output, output


def test_an_edit_that_main_already_has_makes_no_empty_commit(repo):
    repo.configure()
    issues = [repo.queue("echo hi > new.txt") for _ in range(2)]
    settle(repo)
    assert ([repo.project().forge.state_of(n) for n in issues], len(repo.subjects())) == (["closed"] * 2, 3)
