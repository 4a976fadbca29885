"""Agents and their owner do random things with git. Main gets each issue's edit exactly, or not at all."""

import random

import pytest

from tests.support.fleet import GIT, OWNER, files_on, once, saved_work, settle

COMMIT = f"git add -A; {GIT} commit -qm Work"
STOP = "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/'"
# None of these throws the agent's work away on purpose, which would change what it intends.
BY_AN_AGENT = (
    "true",
    COMMIT,
    f"git add -A; {GIT} commit -q --amend -m Amended",
    "git reset -q --soft HEAD~1",
    f"{COMMIT}; git reset -q HEAD~1",
    f"{COMMIT}; git checkout -q HEAD~1",
    "git checkout -q HEAD~1",
    "git checkout -q -",
    f"{GIT} stash -u",
    f"{GIT} stash -u; git stash pop",
    "git stash pop",
    "git switch -qc side",
    f"{COMMIT}; git switch -qc older HEAD~1",
    f"{COMMIT}; {STOP} {GIT} rebase -i HEAD~2",
    f"{COMMIT}; git branch -f done; git checkout -q HEAD~1; {GIT} merge --no-ff --no-commit done",
)
ISSUES = 3


def by_the_owner(chance, name):
    """The owner rewrites only their own commits."""
    write = f'echo mine > "$SQUID_BOT_OWNER_ROOT/{name}"; {OWNER} add {name}'
    is_their_own = f'[ "$({OWNER} log -1 --format=%s)" = Owner ]'
    return chance.choice(
        [
            f"{write}; {OWNER} commit -qm Owner",
            f"if {is_their_own}; then {OWNER} reset -q --hard HEAD~1; fi",
            f"if {is_their_own}; then {OWNER} reset -q --hard HEAD~1; {write}; {OWNER} commit -qm Owner; fi",
            f"if {is_their_own}; then {write}; {OWNER} commit -q --amend -m Owner; fi",
        ]
    )


def script_of(issue, chance):
    steps = []
    for part in "ab":
        steps += [f"echo work-{issue}{part} > issue-{issue}{part}.txt", chance.choice(BY_AN_AGENT)]
    owner = f"flock \"$HOME/owner\" sh -c '{by_the_owner(chance, f'owner-{issue}.txt')}'"
    steps.insert(chance.randrange(len(steps) + 1), once(owner, f"owner-{issue}"))
    return f"{'; '.join(steps)}; true"


@pytest.mark.parametrize("seed", range(8))
def test_each_commit_on_main_is_one_issues_edit_and_no_other_work_is_lost(repo, seed):
    chance = random.Random(seed)
    repo.configure(promoter=f"max_workers = {ISSUES}", more="[supervisor]\nheavy_slots = 4")
    start = repo.git("rev-parse", "HEAD")
    for name in ("owner-a.txt", "owner-b.txt"):
        repo.commit({name: "mine\n"}, "Owner")
    for issue in range(1, ISSUES + 1):
        repo.queue(script_of(issue, chance), title=f"Issue {issue}")

    project = repo.project()
    for _ in range(ISSUES):  # several failed runs in a row switch the fleet off
        project.store.controls.resume()
        settle(repo)

    merged = []
    for commit in repo.git("rev-list", f"{start}..main").split():
        subject, _, *changes = repo.git("show", "--format=%s", "--name-status", commit).splitlines()
        if subject != "Owner":
            merged.append(issue := int(subject.split()[1]))
            assert changes == [f"A\tissue-{issue}a.txt", f"A\tissue-{issue}b.txt"]
    assert len(merged) == len(set(merged))
    asked = {question.number for question in project.store.questions.open()}
    for issue in set(range(1, ISSUES + 1)) - set(merged):
        assert issue in asked
        assert {f"work-{issue}a", f"work-{issue}b"} <= saved_work(repo)
        assert not any(name.startswith(f"issue-{issue}") for name in files_on(repo))
