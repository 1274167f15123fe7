"""A camera's driver, for a `Simulator`."""

from array import array

import numpy as np
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image

from rtrl_ros.robots.simulator import Output, Simulator
from rtrl_ros.robots.view import View
from rtrl_ros.ros.codec import serialize


def camera_driver(simulator: Simulator, view: View, camera: str, topic: str, period_ns: int) -> Output:
    """What the model's `camera` sees, as `rgb8` images. One `view` can serve several cameras."""

    def encode(joint_positions: np.ndarray, stamp_ns: int) -> bytes:
        pixels = view.render(joint_positions, camera=camera)
        height, width, _ = pixels.shape
        image = Image(height=height, width=width, encoding="rgb8", step=3 * width)
        image.header.frame_id = camera
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        image.data = array("B", pixels.tobytes())
        return serialize(image)

    measure = simulator.data.qpos.copy
    encode(measure(), 0)  # the first picture takes long: draw it before the clock starts
    return Output(topic, "sensor_msgs/msg/Image", period_ns, QoSProfile(depth=10), measure, encode, slow=True)
