"""Training on robots at several hosts, through Ray."""
