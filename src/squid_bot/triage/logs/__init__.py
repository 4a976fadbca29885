"""From the bytes of a log to the text of the steps that failed."""
