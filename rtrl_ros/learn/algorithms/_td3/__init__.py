"""The parts of the default algorithm. Only `networks` imports torch."""
