"""The real loops, run in the test's own process, which spares each step the start of Python."""

from squid_bot.checks.heads import on_the_local_forge
from squid_bot.errors import SquidError
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.loop_locks import INTEGRASE, PROMOTER
from tests.support.waiting import eventually

BOTH = (PROMOTER, INTEGRASE)


def settle(repo):
    """`up --until-idle`. Returns what it would have printed."""
    lines = []
    Daemon(repo.project(), BOTH, lambda event: lines.append(event.message)).run(until_idle=True)
    return "\n".join(lines)


def daemon_of(project, *loops):
    """The same one each time, as in one run of `up`."""
    daemons = vars(project).setdefault("daemons", {})
    return daemons.get(loops) or daemons.setdefault(loops, Daemon(project, loops or BOTH, lambda event: None))


def finish_checks(forge):
    """Of the local forge. The stand-in for GitHub runs its own at once."""

    def are_finished():
        forge.poll()
        return forge.home or not forge.ci.take_turn(on_the_local_forge(forge._branches, forge._records)).busy

    eventually(are_finished)


def tick(project, *loops):
    """One reading, and a turn for each subject. A bug, which the fleet would outlive, is raised."""
    outlook = daemon_of(project, *loops).one_pass()
    for fault in daemon_of(project, *loops).turns.setbacks.faults.values():
        if not isinstance(fault, SquidError | OSError):
            raise fault
    return outlook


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
