"""Looking at the live graph without moving anything: the logic of `rtrl init`, `check` and `stop`."""

DISCOVERY_S = 3.5
"""Fast DDS announces itself every 3 s, and a newcomer may miss the first answer."""
