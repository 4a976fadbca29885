"""The bridge between this repository and a host that keeps the same files under other paths and names."""
