import subprocess

import pytest

from squid_bot.jobs.job import Job
from tests.support.fleet import answer, brief_of, only_question, runs, settle, tick
from tests.support.repository import Repository


def test_commits_follow_the_projects_conventions(repo, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingKey", str(tmp_path / "key"))
    repo.commit({".github/PULL_REQUEST_TEMPLATE.md": "## Why", "AGENTS.md": "Never use tabs."})
    style = """
        [pull_request]
        title = "feat: {title}"
        author = "Fleet <fleet@example.com>"
        signoff = true
        sign = true
        before_commit = "sed -i s/hi/HI/ *.txt; echo formatted >> notes.txt"
    """
    repo.configure(more=style)
    repo.queue("echo hi > new.txt; printf 'greet\\n\\n## Why\\nManners' > \"$SQUID_BOT_OUTBOX/pull-request.md\"")
    idle = repo.queue("true")

    settle(repo)

    commit = repo.git("cat-file", "commit", "HEAD")
    assert ("feat: greet (#3)" in commit, "SSH SIGNATURE" in commit) == (True, True)
    assert commit.endswith("Signed-off-by: Fleet <fleet@example.com>")
    assert (repo.show("new.txt"), only_question(repo).number) == ("HI", idle)
    assert "## Why\nManners" in repo.project().forge.pull_request(3).body
    assert "PULL_REQUEST_TEMPLATE.md" in brief_of(repo, runs(repo)[0])
    assert "Never use tabs." in brief_of(repo, runs(repo)[0])


def test_submodules_are_filled_for_editors_and_checks_and_stay_submodules(repo, tmp_path):
    library, inner = Repository.create(tmp_path / "library"), Repository.create(tmp_path / "inner")
    for outer, name in ((library, "inner"), (repo, "library")):
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", f"../{name}", name)
        outer.git("commit", "--quiet", "--message", f"Add {name}")
    inner.commit({"notes.txt": "newer than what is pinned"})
    repo.configure("[checks.test]\nrun = 'git submodule update --init && test -f library/inner/notes.txt'")
    repo.queue("head -1 library/inner/notes.txt > new.txt; echo x > library/stray.txt")

    settle(repo)

    assert (repo.git("show", "--format=", "--name-only"), repo.show("new.txt")) == ("new.txt", "one")


def test_the_owners_own_brief_template(repo):
    repo.write({"brief.md": "Job $issue costs $$5.\r\n$body"})
    repo.configure(promoter="brief_template = 'brief.md'")
    repo.queue('head -1 "$SQUID_BOT_BRIEF" > new.txt')
    settle(repo)
    assert repo.show("new.txt") == "Job 1 costs $5."


def test_a_silent_hang_is_ended_but_waiting_for_a_slot_is_not_silence(repo, tmp_path):
    repo.configure(promoter="max_silent_minutes = 0.02")
    repo.write({"../heavy-run": "import time; time.sleep(3)"})  # stands for the real one while it queues
    hanging = repo.queue("sleep 600")
    repo.queue(f"python {tmp_path}/heavy-run; echo hi > new.txt")
    settle(repo)
    assert (only_question(repo).number, repo.show("new.txt")) == (hanging, "hi")
    assert "no sign of life" in only_question(repo).context


def test_what_setup_does_is_no_edit_but_a_new_file_in_its_folder_is(repo):
    repo.commit({"package-lock.json": "old\n"})
    setup = "mkdir -p db env node_modules/a; touch db/stamp env/pyvenv.cfg node_modules/a/x; date > package-lock.json"
    repo.configure(promoter=f"setup = '{setup}'", more="[pull_request]\nbefore_commit = 'date >> notes.txt'")
    repo.queue("touch db/001.sql env/installed.py node_modules/b.js")
    idle = repo.queue("true")

    settle(repo)

    assert repo.git("show", "--format=", "--name-only").split() == ["db/001.sql", "notes.txt"]
    assert (only_question(repo).number, "changed nothing" in only_question(repo).context) == (idle, True)


@pytest.mark.parametrize("at_first", ["", "setup = 'date +%N > lock.txt'\nteardown = 'true'"])
def test_setup_in_a_continued_run_neither_joins_the_edit_nor_swallows_it(repo, at_first):
    repo.commit({"lock.txt": "old\n", "generated.txt": "stale\n"})
    repo.configure(promoter=at_first)
    first = "echo half >> notes.txt; comms-bot ask 'Which way?'"
    repo.queue(f"if grep -q half notes.txt; then echo fresh > generated.txt; else {first}; fi")
    settle(repo)
    repo.configure(promoter="setup = 'date +%N > lock.txt; echo fresh > generated.txt'\nteardown = 'true'")
    answer(repo, "retry")
    assert repo.git("show", "--format=", "--name-only").split() == ["generated.txt", "notes.txt"]


def test_an_edit_inside_a_submodule_keeps_the_rest_from_merging_until_it_is_undone(repo, tmp_path):
    library = Repository.create(tmp_path / "library")
    (library.path / "link").symlink_to("notes.txt")
    library.git("add", "link")
    library.git("commit", "--quiet", "--message", "Link")
    library.commit({"patched.txt": ""})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", "../library", "library")
    repo.git("commit", "--quiet", "--message", "Add the library")
    repo.configure(promoter="setup = 'date > library/patched.txt'")
    undo = "sed -i /mine/d library/notes.txt"
    edit = "touch new.txt; echo mine >> library/notes.txt; squid-bot handoff write"
    repo.queue(f"if [ -f new.txt ]; then {undo}; else {edit}; fi")

    settle(repo)

    assert "it changed library/notes.txt, inside a submodule" in brief_of(repo, runs(repo)[1])
    assert ([run.outcome for run in runs(repo)], repo.show("new.txt")) == (["failed", "done"], "")


def test_runs_in_two_repositories_get_different_ports(repo, tmp_path):
    projects = []
    for each in (repo, Repository.create(tmp_path / "second")):
        each.configure()
        each.queue("sleep 600")
        projects.append(each.project())
        tick(projects[-1], "promoter")
    assert len({Job(project.paths.runs / "1").spec().env["SQUID_BOT_PORT_BASE"] for project in projects}) == 2
