"""A sample repository, on which the real loop runs."""
