"""Agent programs, and their runs in worktrees."""
