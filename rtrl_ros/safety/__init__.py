"""Limits, bounds, sensor health and the watchdog: plain code that is handed the time and the bytes."""
