"""Looking at the live graph without moving anything: the logic of `rtrl init`, `check` and `stop`."""
