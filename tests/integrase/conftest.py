from tests.support.github.fixtures import github

__all__ = ["github"]
