"""A UR5 arm under the Universal Robots driver."""

from pathlib import Path

MODEL = Path(__file__).with_name("model.xml")

OFFSET_SCALE_M = 0.2
"""The distance from the target that is observed as 1."""
