"""Tests main plus the waiting pull requests on this machine, before they merge."""
