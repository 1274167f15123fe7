"""Print the Python libraries that pyproject.toml requires, with the named extras, to hand to pip.

`pip install .[extra]` would compile the messages again, and bring ROS wheels to a machine that has a ROS.
"""

import os
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    from pip._vendor import tomli as tomllib  # nothing but pip is installed yet

document = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
extras = [document["project"]["optional-dependencies"][name] for name in sys.argv[1:]]
for requirements in (document["tool"]["rtrl_ros"]["dependencies"], *extras):
    # Without spaces, at which the shell would split a marker.
    print(*(line.replace(" ", "") for line in requirements if not line.startswith(("rtrl_ros", "ros-"))))
if os.environ.get("ROS_DISTRO") == "humble":
    print("numpy<2")  # what its messages were compiled with
