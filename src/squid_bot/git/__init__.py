"""Repositories and worktrees, through the git command."""
