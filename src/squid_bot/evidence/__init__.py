"""Measures whether an edit does its job and weakens nothing."""
