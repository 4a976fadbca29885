import pytest

from squid_bot.config.schema import Config, Shepherd
from squid_bot.triage.digests import Digests
from squid_bot.triage.flakes import FlakeHistory
from tests.support.github.fixtures import github

__all__ = ["github"]


class Triage:
    """Digests and flake history on the stand-in for GitHub. Each call starts afresh, as after a restart."""

    def __init__(self, project):
        self.forge, self.store, self.clock = project.forge, project.store, project.clock

    def digests(self, **settings):
        return Digests(self.forge, self.store, Config(shepherd=Shepherd(**settings)), self.clock)

    def failures(self, pr, **settings):
        snapshot = self.forge.snapshot(pr.number)
        digest = self.digests(**settings).of(snapshot.pull_requests[0], snapshot.base)
        return {failure.check: failure for failure in digest.failed}

    def classes(self, pr, **settings):
        return {check: failure.triage for check, failure in self.failures(pr, **settings).items()}

    def history(self):
        return FlakeHistory(self.forge, self.store, Config(), self.clock)


@pytest.fixture
def triage(github, clock, repo):
    github.start()
    return Triage(repo.project(clock))
