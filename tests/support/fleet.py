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
