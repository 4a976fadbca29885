"""The trials behind an edit's evidence.

The whole suite runs once: the base's tests on the new code. Every other trial runs a few tests, unless the edit changes
what all of them lean on. A result that would count against the edit is tried again first, in case it is chance.
"""
