"""The pull requests that a repository has merged lately, which show its habits."""

from squid_bot.fleet.reporting import history_of
from squid_bot.fleet.workspace import Workspace
from squid_bot.forge.history import last_merged
from squid_bot.forge.model import PullRequest

RECENT = 20


def recently_merged(workspace: Workspace) -> list[PullRequest]:
    """Into the base branch, newest first, each with the checks of its last head."""
    prs = (workspace.forge.pull_request(pull.number) for pull in last_merged(history_of(workspace), RECENT))
    return [pr for pr in prs if pr.base == workspace.forge.base_branch]
