"""Runs a `Simulator`: as a process with ROS topics (`main`), or inside `step` (`lockstep`)."""
