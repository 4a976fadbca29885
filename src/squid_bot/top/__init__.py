"""`squid-bot top`: `source` reads and acts, `rows` words what it read, `app` and `screens` are the Textual part.

`fleet_source` and `fleet_rows` do the same for all of the box's repositories.
"""
