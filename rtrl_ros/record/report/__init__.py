"""One HTML page about a bag."""
