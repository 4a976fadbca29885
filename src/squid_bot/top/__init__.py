"""`squid-bot top`: `source` reads and acts, `rows` words what it read, `app` is the Textual part."""
