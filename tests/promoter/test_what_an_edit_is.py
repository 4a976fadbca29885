"""An edit is the difference between where its run began and where it ended, applied to today's main."""

import sys

import pytest

from tests.support.fleet import GIT, OWNER, brief_of, files_on, held_back, once, only_question, runs, saved_work, settle

PLAIN = {"notes.txt", "squid-bot.toml"}
REWRITES = {"reset": "reset -q --hard HEAD~1", "amend": "commit -q --amend --allow-empty -m Oops"}
TWO_COMMITS = f"echo one > a.txt; git add .; {GIT} commit -qm A; echo two > b.txt; git add .; {GIT} commit -qm B"


def history_of(repo):
    return repo.git("log", "--branches", "--format=", "--name-only")


@pytest.mark.parametrize("method", ["squash", "merge"])
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_commit_that_the_owner_drops_during_a_run_stays_dropped(repo, rewrite, method):
    repo.configure(more=f'[shepherd]\nmerge_method = "{method}"')
    repo.commit({"secret.env": "oops\n"})
    repo.queue(f"echo hi > new.txt; {OWNER} rm -q secret.env; {OWNER} {REWRITES[rewrite]}")
    settle(repo)
    assert (files_on(repo), len(runs(repo))) == (PLAIN | {"new.txt"}, 1)
    assert "secret.env" not in history_of(repo)


def test_a_commit_that_the_owner_drops_under_an_open_pull_request_stays_dropped(repo):
    repo.configure(more='[shepherd]\nmerge_method = "merge"')
    repo.commit({"secret.env": "oops\n"})
    held_back(repo, "echo hi > new.txt")
    repo.commit_on("squid/issue-1", {"by-hand.txt": "mine\n"})
    repo.git("reset", "--hard", "HEAD~1")
    (repo.path / "new.txt").unlink()

    repo.run("run", "--once", program="integrase-bot")
    assert files_on(repo) == PLAIN
    settle(repo)
    assert (files_on(repo), len(runs(repo))) == (PLAIN | {"new.txt", "by-hand.txt"}, 1)
    assert "secret.env" not in history_of(repo)


def test_a_commit_that_is_forced_off_github_stays_dropped(repo, github):
    repo.configure(checks="")
    repo.commit({"secret.env": "oops\n"})
    github.host(repo, {"test": "true"})
    github.protection.approvals = 1
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    repo.git("push", "--force", "origin", "HEAD~1:main")
    github.protection.approvals = 0
    settle(repo)
    assert set(github.bare.git("ls-tree", "--name-only", "main").split()) == PLAIN | {"new.txt"}


def test_an_edit_to_a_dropped_file_is_made_afresh(repo):
    repo.configure()
    repo.commit({"secret.env": "oops\n"})
    repo.queue(f"echo hi > new.txt; {once(f'echo more >> secret.env; {OWNER} reset -q --hard HEAD~1')}")
    settle(repo)
    assert (files_on(repo), "more" in saved_work(repo)) == (PLAIN | {"new.txt"}, True)


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("git checkout -q HEAD~1; echo two > b.txt", "older commit"),
        ("git reset -q --hard HEAD~1; echo two > b.txt", "older commit"),
        (f"{TWO_COMMITS}; git checkout -q HEAD~1", "commits that it did not end on"),
        (f"{TWO_COMMITS}; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' {GIT} rebase -i HEAD~2", "`git rebase`"),
        (f"echo two >> notes.txt; {GIT} stash; echo one > a.txt", "`git stash`"),
        (f"git worktree add -d ~/$$; (cd ~/$$; {TWO_COMMITS}); echo x > c.txt", "commits that it did not end on"),
        (f"echo two > b.txt; {GIT} stash -u; echo one > a.txt", "`git stash`"),
    ],
)
def test_an_agent_that_ends_with_git_astray_merges_nothing_and_loses_nothing(repo, script, told):
    repo.configure()
    tip = repo.commit({"owners.txt": "the owner's work\n"})
    repo.queue(script)
    settle(repo)
    assert repo.git("rev-parse", "main") == tip
    assert told in only_question(repo).context
    assert told in brief_of(repo, runs(repo)[1])
    assert "two" in saved_work(repo)


@pytest.mark.parametrize(
    "script",
    [
        f"git add .; {GIT} commit -qm Mine",
        f"git add .; {GIT} commit -q --amend -m Mine",
        f"git switch -qc mine; git add .; {GIT} commit -qm Mine; {GIT} commit -q --amend -m Better",
        f"{GIT} stash -u; git checkout -q HEAD~1; git checkout -q -; git stash pop",
        f"{GIT} stash -u; git stash apply",
        "git sparse-checkout set --no-cone new.txt owners.txt",
        f"echo no > new.txt; {GIT} stash -u; git stash apply; echo hi > new.txt",
        "rm .git",
    ],
)
def test_an_agent_may_use_git_as_long_as_its_files_are_its_whole_edit(repo, script):
    repo.configure()
    repo.commit({"owners.txt": "the owner's work\n"})
    repo.queue(f"echo hi > new.txt; echo more >> owners.txt; {script}")
    settle(repo)
    assert (files_on(repo), len(runs(repo))) == (PLAIN | {"owners.txt", "new.txt"}, 1)
    assert repo.show("owners.txt") == "the owner's work\nmore"


def test_what_an_agent_tells_git_to_track_or_forget_holds(repo):
    repo.configure()
    repo.commit({"built.log": "old\n"})
    repo.queue("echo '*.log' > .gitignore; git rm -q --cached built.log; touch kept.log junk.log; git add -f kept.log")
    settle(repo)
    assert files_on(repo) == PLAIN | {".gitignore", "kept.log"}


def test_a_fix_run_may_squash_the_pull_requests_commits(repo):
    repo.configure()
    fix = f"echo good > new.txt; git reset -q --soft origin/main; {GIT} commit -qam Squashed"
    repo.queue(f'if [ "$SQUID_BOT_TASK" = fix ]; then {fix}; else echo BAD > new.txt; fi')
    settle(repo)
    assert (repo.show("new.txt"), len(runs(repo))) == ("good", 2)


def test_agents_and_checks_see_the_tags(repo):
    repo.configure("[checks.test]\nrun = 'git describe --tags'")
    repo.git("tag", "v1")
    repo.queue("git describe --tags > version.txt")
    settle(repo)
    assert repo.show("version.txt") == "v1"


def test_a_hard_reset_while_resolving_does_not_take_mains_changes_out(repo):
    repo.configure()
    resolve = "git reset -q --hard; echo both > notes.txt"
    held_back(repo, f'if [ "$SQUID_BOT_TASK" = resolve ]; then {resolve}; else echo a | tee notes.txt > new.txt; fi')
    (repo.path / "new.txt").unlink()
    repo.commit({"notes.txt": "theirs\n", "owners.txt": "the owner's work\n"})
    settle(repo)
    assert (repo.show("notes.txt"), "owners.txt" in files_on(repo)) == ("both", True)


def test_two_agents_have_a_stash_each(repo):
    def signal(name):
        return f'touch "$HOME/{name}"'

    def wait(name):
        return f'until [ -e "$HOME/{name}" ]; do sleep 0.02; done'

    repo.configure(promoter="max_workers = 2", more="[supervisor]\nheavy_slots = 4")
    repo.queue(f"echo a > a.txt; {GIT} stash -u; {signal(1)}; {wait(2)}; git stash pop; {signal(3)}", title="A")
    repo.queue(f"{wait(1)}; echo b > b.txt; {GIT} stash -u; {signal(2)}; {wait(3)}; git stash pop", title="B")
    settle(repo)
    landed = {repo.git("log", "--format=%s", "--", name)[0]: name for name in ("a.txt", "b.txt")}
    assert landed == {"A": "a.txt", "B": "b.txt"}


def test_a_commit_between_the_last_reading_and_the_merge_is_tested_first(repo, monkeypatch):
    repo.configure("[checks.test]\nrun = '! { test -e new.txt && test -e rival.txt; }'")
    repo.queue("echo hi > new.txt")
    forge = type(repo.project().forge)
    merge = forge.merge

    def merge_after_the_owner(*arguments):
        if "rival.txt" not in files_on(repo):
            repo.commit({"rival.txt": "breaks with new.txt\n"})
        merge(*arguments)

    monkeypatch.setattr(forge, "merge", merge_after_the_owner)
    settle(repo)
    assert files_on(repo) == PLAIN | {"rival.txt"}


def test_a_push_to_github_just_before_the_merge_is_tested_first(repo, github, monkeypatch):
    repo.configure(checks="", more="[shepherd]\nverify = '! { test -e new.txt && test -e rival.txt; }'")
    github.host(repo, {"test": "true"})
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    forge, pushes = type(repo.project().forge), [{"rival.txt": "breaks with new.txt\n"}]
    merge = forge.merge

    def merge_after_the_owner(*arguments):
        if pushes:
            github.push_main(pushes.pop())
        merge(*arguments)

    monkeypatch.setattr(forge, "merge", merge_after_the_owner)
    settle(repo)
    assert (pushes, github.pulls[0].merged) == ([], False)


CODEMOD = """
for name in ("a.txt", "b.txt", "c.txt"):
    text = open(name).read()
    with open(name, "w") as file:
        file.write(str(int(text or 0) + 1))
"""


@pytest.mark.parametrize(
    "script",
    [
        f"{sys.executable} codemod.py",
        f"{sys.executable} codemod.py 2>&1 | cat",
        f"{sys.executable} codemod.py 2>/dev/null",
        f"{sys.executable} codemod.py; echo formatted",
        "set -e; for name in a missing c; do sed -i s/1/2/ $name.txt; done",
        "echo 2 > a.txt; printf 'Error: x\\n    at main (/mod.js:3:9)\\n'; exit 1",
        "echo 2 > a.txt; sh -c 'kill -SEGV $$'",
    ],
)
def test_a_command_that_crashes_is_unfinished_and_its_damage_is_not_built_on(repo, script):
    repo.configure()
    tip = repo.commit({"a.txt": "1", "b.txt": "not a number", "c.txt": "3", "codemod.py": CODEMOD})
    repo.queue(script)
    settle(repo)
    assert (repo.git("rev-parse", "main"), "did not finish" in only_question(repo).context) == (tip, True)
    assert "2" in saved_work(repo)


def test_a_linter_that_exits_1_after_good_fixes_is_done(repo):
    repo.configure()
    repo.commit({"unused.py": "import os\n"})
    repo.queue(
        ": > unused.py; echo fixed > notes.txt; echo 'notes.txt:1:1: E501 line too long'; echo 'Found 2 errors'; exit 1"
    )
    settle(repo)
    assert repo.show("notes.txt") == "fixed"
