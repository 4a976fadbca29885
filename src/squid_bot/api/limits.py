"""The most characters that a front end takes from the owner. The first three are the forges' own limits."""

TITLE = 256
BODY = 65_536  # a comment's too
LABEL = 50
NOTE = 4000  # for an agent
REASON = 2000  # of an undo
