import pytest

from tests.support.github.bot import Bot
from tests.support.github.fixtures import github

__all__ = ["github"]


@pytest.fixture
def bot(github, clock, tmp_path):
    """It requires the check `test`, which has passed on main."""
    github.start({"test": "success"})
    return Bot(tmp_path, clock)
