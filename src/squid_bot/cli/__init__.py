"""The commands, by topic: parse, call, print."""
