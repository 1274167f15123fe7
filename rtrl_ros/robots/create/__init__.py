"""An iRobot Create 2 in an arena, under the create_robot driver."""

from pathlib import Path

MODEL = Path(__file__).with_name("model.xml")
ROOM_MODEL = Path(__file__).with_name("room.xml")

WHEEL_BASE_M = 0.235
MAX_ACTION = 0.15
"""The greatest speed of a wheel that an agent may ask for, in m/s."""

# The dock's infrared character is BEAM_BASE with these bits, or 0 where no beam is seen.
BEAM_BASE, RED_BUOY, GREEN_BUOY, FORCE_FIELD = 160, 8, 4, 1
