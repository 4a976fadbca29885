"""The parts of the host benchmark."""
