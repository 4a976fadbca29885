"""What agents remember between runs: handoffs and lessons."""
