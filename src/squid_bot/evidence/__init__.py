"""Findings about one edit."""
