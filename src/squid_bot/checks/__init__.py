"""The one place that runs commands on a tree, for local checks, screening and doctor."""
