"""Which jobs and tests fail and then pass with no change."""
