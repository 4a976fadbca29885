"""The web page: a front end on `api`, with no rule of its own."""
