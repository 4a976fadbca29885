"""Screens pull requests and merges the verified ones."""
