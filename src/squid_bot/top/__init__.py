"""`squid-bot top`: `source` reads and acts, `rows` words what it read, `app` and `screens` are the Textual part."""
