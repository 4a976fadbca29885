"""The contract of every forge, on a real Gitea that has no runner, so that this box is its CI."""

import pytest

from squid_bot.checks.heads import in_snapshot
from squid_bot.config.schema import STATUS_PREFIX
from tests.forge import test_contract
from tests.support.waiting import eventually

globals().update({name: test for name, test in vars(test_contract).items() if name.startswith("test_")})


class GiteaSite(test_contract.Site):
    prefix = STATUS_PREFIX

    def finish_checks(self):
        heads = in_snapshot(self.forge.snapshot(), verify_forks=False)
        eventually(lambda: not self.project.local_checks.take_turn(heads).busy)
        self.project.status_posts.take_turn(heads, [])

    def results(self, number):
        self.forge.add_label(number, "shepherd:hold")  # only a pull request with one of our labels is checked here
        return super().results(number)


@pytest.fixture
def site(gitea, repo):
    repo.configure(test_contract.LOCAL_CHECKS, more="[repository]\nforge = 'gitea'")
    gitea.host(repo)
    return GiteaSite(repo, remote=True)
