"""Cyclone DDS allows a process only one set of discovery settings in a domain."""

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
