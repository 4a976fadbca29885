"""Gets a red main green again."""
