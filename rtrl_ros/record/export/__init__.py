"""Writes episodes as a dataset, one module for each format."""
