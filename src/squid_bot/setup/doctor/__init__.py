"""`squid-bot doctor`: examines the set-up, and names the fix for each finding."""
