"""The settings that our nodes give Cyclone DDS. A process has only one set of them in a domain."""

import pytest
from own_network import run_in_own_network

from rtrl_ros.ros.middleware import RMW, Cyclone, release

pytestmark = pytest.mark.skipif(
    not isinstance(RMW, Cyclone) or release.IS_HUMBLE, reason="needs Cyclone's RMW, after Humble"
)
OWN_NODE = "import rclpy; rclpy.init(); node = rclpy.create_node('mine')\n"
SIMULATOR = "import gymnasium; env = gymnasium.make('rtrl_ros:rtrl_ros/DxlReacher-v0'); env.reset()\n"


@pytest.mark.parametrize("start", [OWN_NODE + SIMULATOR, SIMULATOR + OWN_NODE], ids=["after", "before"])
def test_a_simulated_robot_runs_beside_the_users_node(start):
    run_in_own_network(start + "env.step([0]); env.close()", ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET")


LINK_GONE = """
import signal
from rtrl_ros.ros.context import open_node

signal.alarm(60)
with open_node("node"):
    ip("link set lo down")
"""


def test_a_node_keeps_the_users_settings_and_closes_without_its_link(tmp_path):
    log = tmp_path / "cyclone.log"
    (settings := tmp_path / "mine.xml").write_text(
        f"""<CycloneDDS><Domain><Tracing>
        <Verbosity>config</Verbosity><OutputFile>{log}</OutputFile></Tracing></Domain></CycloneDDS>"""
    )
    run_in_own_network(LINK_GONE, CYCLONEDDS_URI=f"file://{settings}")
    assert log.exists()
