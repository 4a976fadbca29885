"""One fleet on several machines, on Temporal. One machine never needs it."""
