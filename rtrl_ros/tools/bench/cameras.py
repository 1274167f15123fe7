"""The benchmark's cameras. Like a real driver they have a process of their own, and delay no joint state."""

import os
import time

from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image

from rtrl_ros.ros.context import open_node
from rtrl_ros.system.process import adopt, wait_readable
from rtrl_ros.tools.bench.scenario import Scenario

_FRAME_RATE_HZ = 29.97  # not 30, which would meet only a few phases of a step


def noise_image(scenario: Scenario) -> Image:
    height, width = scenario.frame
    image = Image(height=height, width=width, encoding="rgb8", step=3 * width)
    image.data.frombytes(os.urandom(3 * height * width))
    return image


def main() -> None:
    parent = adopt()
    scenario = Scenario(**parent.settings["scenario"])
    frame = serialize_message(noise_image(scenario))

    with open_node("bench_cameras", parent.settings["namespace"], local=True) as node:
        cameras = [node.create_publisher(Image, f"camera_{index}", 2) for index in range(scenario.cameras)]
        due = time.monotonic()
        while not wait_readable([parent.socket.fileno(), *parent.pidfds], due - time.monotonic()):
            due = max(due + 1 / _FRAME_RATE_HZ, time.monotonic())
            for camera in cameras:
                camera.publish(frame)


if __name__ == "__main__":
    main()
