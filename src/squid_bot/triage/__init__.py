"""Turns failed checks into a short digest with a cause."""
