"""A forge for any git repository: records in SQLite, checks on this machine, merges by git."""
