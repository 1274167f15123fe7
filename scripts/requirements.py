"""Print what pyproject.toml requires, with the named extras, for the Makefile to hand to pip.

`pip install .[extra]` would compile the messages again, and bring ROS wheels to a machine that has a ROS.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1:] if name != "--ros-wheels"]
left_out = ("rtrl_ros",) if "--ros-wheels" in sys.argv else ("rtrl_ros", "ros-jazzy-")
for requirements in (project["dependencies"], *extras):
    print(*(line.partition(";")[0] for line in requirements if not line.startswith(left_out)))
