"""Reads an edit's code without running it: its syntax, its tests, and what changed in its functions."""
