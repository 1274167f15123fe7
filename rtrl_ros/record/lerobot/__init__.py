"""LeRobot's datasets, version 3, without LeRobot."""
