"""This machine: sensors, heavy slots and processes."""
