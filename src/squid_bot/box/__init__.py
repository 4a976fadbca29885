"""This machine: its sensors, and the slots that share it out."""
