"""Turns queued issues into pull requests, and repairs those that fail."""
