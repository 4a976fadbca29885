"""Edits on which to try evidence: cheats, honest work, and changes that others made."""
