"""Wires the parts together: `up`, and the views over the whole fleet."""
