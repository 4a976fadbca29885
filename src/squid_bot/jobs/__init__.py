"""Detached processes, with their environment and sandbox."""
