"""The benchmark's robot: it notes when each sample left, and when the answer to it arrived."""

import json
import os
import time
from bisect import bisect
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from rtrl_ros.msg import Step
from rtrl_ros.ros.codec import Template
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.middleware import RMW
from rtrl_ros.system.process import adopt, wait_readable
from rtrl_ros.tools.bench.cameras import noise_image
from rtrl_ros.tools.bench.scenario import Scenario


def main() -> None:
    parent = adopt()
    scenario = Scenario(**parent.settings["scenario"])
    state: Any = JointState(name=scenario.joint_names, position=[0.0] * scenario.joints)
    numbered = Template(state, ["position[0]"])
    if scenario.odometry:
        numbered = Template(state := Odometry(child_frame_id="base_link"), ["pose.pose.position.x"])
    if scenario.images:
        numbered = Template(state := noise_image(scenario), ["data[0]"])

    with open_node("bench_robot", parent.settings["namespace"], local=True) as node:
        # The sensor that steps tick on comes last, so that the others' samples are there by then.
        *others, first = (
            node.create_publisher(type(state), f"state_{index}", qos_profile_sensor_data)
            for index in reversed(range(scenario.sensors))
        )
        inbox = node.create_subscription(Float64MultiArray, "commands", print, 1000).handle
        if scenario.listener:
            node.create_subscription(Step, "rtrl/step", print, 10)

        sent_ns: list[int] = []
        answers: list[tuple[int, int]] = []  # when the sample left, when the answer came
        stamp = "received_timestamp" if RMW.stamps_arrivals else "source_timestamp"
        due = time.monotonic()
        while not wait_readable([parent.socket.fileno(), *parent.pidfds], 0):
            while taken := inbox.take_message(Float64MultiArray, False):
                value, arrived_ns = taken[0].data[0], taken[1][stamp]
                if value:  # not a stop
                    if not answers:
                        os.write(parent.fds[0], b" ")  # by the file's size, a benchmark sees the start
                    number = int(value) if scenario.echoes else bisect(sent_ns, arrived_ns) - 1
                    answers.append((sent_ns[number], arrived_ns))
            payload = numbered.encode([len(sent_ns) * scenario.echoes], time.time_ns())
            due = max(due + 1 / parent.settings["rate_hz"], time.monotonic())
            time.sleep(max(0.0, due - time.monotonic()))
            for publisher in others:
                publisher.publish(payload)
            sent_ns.append(time.time_ns())
            first.publish(payload)
    os.write(parent.fds[0], json.dumps(answers).encode())


if __name__ == "__main__":
    main()
