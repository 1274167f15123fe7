"""Runs a Task again over a bag."""
