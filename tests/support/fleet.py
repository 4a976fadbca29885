"""The real loops, run in the test's own process, which spares each step the start of Python."""

from squid_bot.fleet.daemon import Daemon


def settle(repo):
    """`up --until-idle`. Returns what it would have printed."""
    project, lines = repo.project(), []
    Daemon(project, [project.promoter, project.integrase], lambda event: lines.append(event.message)).run(True)
    return "\n".join(lines)


def only_question(repo):
    (question,) = repo.project().store.questions.open()
    return question


def answer(repo, choice, note=""):
    repo.project().store.questions.answer(only_question(repo).id, choice, note)
    return settle(repo)


def runs(repo):
    return repo.project().store.runs.all()


def brief_of(repo, run):
    return (repo.project().paths.runs / str(run.id) / "brief.md").read_text()


def files_on(repo, revision="main"):
    return set(repo.git("ls-tree", "-r", "--name-only", revision).splitlines())


def saved_work(repo):
    """Every line that the fleet's refs hold, with their history."""
    git = repo.project().clone.git
    objects = git("rev-list", "--objects", "--no-object-names", "--glob=refs/squid/work")
    return set(git("cat-file", "--batch", stdin=f"{objects}\n").splitlines()) if objects else set()


def held_back(repo, script, file="new.txt"):
    """Issue 1 with its approved PR 2, which an uncommitted file of the owner's keeps from merging."""
    repo.queue(script)
    repo.write({file: "in the way of the merge"})
    settle(repo)
    assert repo.project().forge.state_of(2) == "open"


GIT = "git -c user.name=Agent -c user.email=agent@example.com"
OWNER = f'{GIT} -C "$SQUID_BOT_OWNER_ROOT"'  # in an agent's script, for what the owner does during its run


def once(script, name="once"):
    """A script that does nothing in any later run."""
    return f'if mkdir "$HOME/{name}" 2>/dev/null; then {script}; fi'
