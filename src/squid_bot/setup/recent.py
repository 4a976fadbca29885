"""The pull requests that a repository has merged lately, which show its habits."""

from squid_bot.fleet.repository import Repository
from squid_bot.forge.history import last_merged
from squid_bot.forge.model import PullRequest

RECENT = 20


def recently_merged(repository: Repository) -> list[PullRequest]:
    """Into the base branch, newest first, each with the checks of its last head."""
    prs = (repository.forge.pull_request(pull.number) for pull in last_merged(repository.history(), RECENT))
    return [pr for pr in prs if pr.base == repository.forge.base_branch]
