"""Confines agents, `setup` and checks. docs/security.md says what that does and does not contain."""
