"""Agent programs, their runs, and the memory that goes into their briefs."""
