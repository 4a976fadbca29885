"""Wires a workspace to the report."""

import math

from squid_bot.errors import UsageError
from squid_bot.fleet.workspace import Workspace
from squid_bot.forge.history import History
from squid_bot.forge.local.history import LocalHistory
from squid_bot.git.checkout import Identity
from squid_bot.git.clone import Clone
from squid_bot.report.branch import DashboardBranch
from squid_bot.text import one_line


def history_of(workspace: Workspace, max_requests: float = math.inf) -> History:
    if workspace.github:
        from squid_bot.forge.github.history import GitHubHistory  # httpx is slow to import

        return GitHubHistory(workspace.github, workspace.clock, max_requests)
    return LocalHistory(workspace.store.database, workspace.forge.base_branch)


def public_name(workspace: Workspace) -> str:
    """Never a path of this machine."""
    return workspace.github.slug if workspace.github else one_line(workspace.identity.rpartition("/")[2])


def dashboard_branch(workspace: Workspace, name: str) -> DashboardBranch:
    """In a clone of its own, so that publishing never holds up the fleet, nor carries the owner's name."""
    if name == workspace.config.repository.base:
        raise UsageError(f"{name} is the base branch; publish to one of its own, such as dashboard")
    clone = Clone(workspace.paths.root / "dashboard.git", workspace.clone.remote, Identity())
    return DashboardBranch(clone, name, public_name(workspace))
