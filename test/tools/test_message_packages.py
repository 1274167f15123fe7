"""`rtrl messages`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rtrl_ros.cli import main
from rtrl_ros.system.ros_wheels import installed_release
from rtrl_ros.tools.message_packages import check, find_packages

PACKAGES = Path(__file__).parents[1] / "data/message_packages"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(PACKAGES, tmp_path / "src")


def edit(folder, package, old, new):
    manifest = folder / package / "package.xml"
    manifest.write_text(manifest.read_text().replace(old, new), "utf-8-sig")


def names(folder):
    return [package.name for package in find_packages(folder)]


def test_message_packages_are_found_in_the_order_of_their_needs(folder):
    assert names(folder) == ["gripper_msgs", "cell_msgs"]
    assert names(folder / "cell_msgs") == ["cell_msgs"]
    shutil.copytree(folder / "cell_msgs", folder / "install/cell_msgs")
    with pytest.raises(ValueError, match="cell_msgs is in both"):
        names(folder)
    (folder / "install/COLCON_IGNORE").touch()
    edit(folder, "cell_msgs", "rosidl_interface_packages", "drivers")
    assert names(folder) == ["gripper_msgs"]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("geometry_msgs", "cell_msgs", "need one another"),
        ("geometry_msgs", "arm_msgs", "gripper_msgs needs arm_msgs.*pip install ros-jazzy-arm-msgs"),
        ("</package>", "", r"gripper_msgs/package.xml is not valid XML.*line"),
        ("<name>gripper_msgs", "<name>../bin", "not a ROS package's name"),
        ("rosidl_interface_packages", "drivers", "no message package is in"),
    ],
)
def test_what_cannot_be_built_is_refused_first(folder, old, new, error):
    edit(folder, "gripper_msgs", old, new)
    with pytest.raises(ValueError, match=error):
        check(find_packages(folder if new == "cell_msgs" else folder / "gripper_msgs"), "jazzy")


@pytest.mark.skipif(not installed_release(), reason="needs ROS from pip")
def test_no_other_python_package_is_replaced(folder):
    edit(folder, "gripper_msgs", "<name>gripper_msgs", "<name>numpy")
    with pytest.raises(ValueError, match="would replace another Python package"):
        check(find_packages(folder / "gripper_msgs"), "jazzy")


@pytest.mark.skipif(not os.environ.get("THROWAWAY_VENV"), reason="it installs packages: set THROWAWAY_VENV=1")
@pytest.mark.timeout(600)
def test_built_messages_can_be_sent():
    assert main(["messages", str(PACKAGES)]) == 0
    code = """
from cell_msgs.srv import Pick
from rclpy.serialization import deserialize_message, serialize_message
from rtrl_ros.ros.codec import FieldReader

request = Pick.Request()
request.grip.at.z = 0.25
assert deserialize_message(serialize_message(request), Pick.Request) == request
assert list(FieldReader("gripper_msgs/msg/Grip", ["at.z"]).read(serialize_message(request.grip))) == [0.25]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
