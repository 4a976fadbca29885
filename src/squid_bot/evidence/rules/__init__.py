"""Pure rules from an edit and its measurements to findings. Each is small, and says what it rests on."""
