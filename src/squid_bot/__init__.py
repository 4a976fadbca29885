"""Runs a fleet of coding agents on a repository's issues and merges only verified edits."""

__version__ = "0.2.0"
