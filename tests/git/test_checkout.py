import pytest

from squid_bot.errors import UsageError
from squid_bot.git.checkout import Checkout
from tests.support.repository import Repository


def test_a_folder_whose_git_directory_is_broken_belongs_to_the_repository_around_it(repo):
    inner = Repository.create(repo.path / "inner")
    assert Checkout.containing(inner.path).root == inner.path
    inner.write({".git/HEAD": "garbage"})
    assert Checkout.containing(inner.path).root == repo.path


@pytest.mark.parametrize("config", ["[", "[core]\nrepositoryformatversion = 99"])
def test_a_repository_that_git_cannot_read_is_an_error(repo, config):
    repo.write({".git/config": config})
    with pytest.raises(UsageError, match="git cannot read the repository"):
        Checkout.containing(repo.path)
