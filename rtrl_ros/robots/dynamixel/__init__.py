"""A Dynamixel MX-64 servo under ros2_control."""

from pathlib import Path

MODEL = Path(__file__).with_name("model.xml")

SPEED_SCALE = 4.0
"""The speed in rad/s that is observed as 1."""
