"""A UR5e arm under the Universal Robots driver, with a gripper or a peg."""

from pathlib import Path

PICK_MODEL = Path(__file__).with_name("pick.xml")
INSERT_MODEL = Path(__file__).with_name("insert.xml")
