"""Microseconds to decode and encode one message, beside rclpy's conversion to or from a message object.

The caches are warm, and each figure is the best of many short runs. rclpy's leaves out picking the
fields or filling them in, validating, decompressing and resizing.
A frame that is already right is not copied.
"""

import io
import timeit
from itertools import cycle

import numpy as np
from geometry_msgs.msg import Pose, PoseArray, PoseStamped
from nav_msgs.msg import Odometry, Path
from PIL import Image as Picture
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image, Imu, JointState, LaserScan
from std_msgs.msg import Float64MultiArray, Header

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec import make_decoder, make_encoder, serialize

RNG = np.random.default_rng(0)
SENSOR = {"topic": "in", "type": "std_msgs/Float64"}
ACTUATOR = {"topic": "out", "type": "std_msgs/Float64", "low": -1, "high": 1, "stop": "zero"}


def task(sensor=SENSOR, actuator=ACTUATOR):
    return TaskConfig(dt=0.01, sensors={"it": SENSOR | sensor}, actuators={"it": ACTUATOR | actuator})


def names(count):
    return [f"joint_{index}" for index in range(count)]


def joints(names):
    return JointState(name=names, position=RNG.random(len(names)), velocity=RNG.random(len(names)))


def scan(beams):
    ranges = RNG.uniform(1, 9, beams)
    return LaserScan(angle_max=6.28, angle_increment=6.28 / beams, range_max=10.0, ranges=ranges)


def image(encoding, pixel_bytes, height=720, width=1280):
    data = RNG.integers(1, 60, height * width * pixel_bytes, np.uint8).tobytes()
    return Image(height=height, width=width, encoding=encoding, step=width * pixel_bytes, data=data)


def jpeg():
    file = io.BytesIO()
    Picture.fromarray(RNG.integers(0, 255, (45, 80, 3), np.uint8)).resize((1280, 720)).save(file, "jpeg")
    return CompressedImage(format="jpeg", data=file.getvalue())


def sensors():
    state = {"fields": ["position", "velocity"]}
    yield "6 joints", state | {"joints": names(6)}, [joints(names(6))]
    yield "6 joints, another order", state | {"joints": names(6)}, [joints(names(6)[::-1])]
    yield "arm and gripper in turn", state | {"joints": names(7)}, [joints(names(6)), joints(names(7)[6:])]
    shuffled = [joints(RNG.permutation(names(6)).tolist()) for _ in range(2000)]
    yield "6 joints, ever new orders", state | {"joints": names(6)}, shuffled
    yield "60 joints", state | {"joints": names(60)}, [joints(names(60))]
    yield "60 joints, another order", state | {"joints": names(60)}, [joints(names(60)[::-1])]
    yield "Imu, 7 values", {"fields": ["linear_acceleration", "orientation"]}, [Imu()]
    poses = [PoseStamped(header=Header(frame_id="f" * length)) for length in range(50)]
    yield "a pose in 50 frames in turn", {"fields": ["pose"]}, poses
    yield "Odometry, 13 values", {"fields": ["pose.pose", "twist.twist"]}, [Odometry()]
    yield "1,000 numbers", {"shape": [1000]}, [Float64MultiArray(data=RNG.random(1000))]
    path = Path(poses=[PoseStamped() for _ in range(20)])
    yield "20 nested positions", {"fields": ["poses.pose.position"], "shape": [60]}, [path]
    arrays = [PoseArray(poses=[Pose() for _ in range(count)]) for count in range(1, 40)]
    yield "first of 1 to 39 poses", {"fields": ["poses[0]"]}, arrays
    yield "scan, 240 to 260 beams", {"shape": [36]}, [scan(beams) for beams in range(240, 261)]
    yield "640×480 rgb8, as it is", {"shape": [480, 640, 3]}, [image("rgb8", 3, 480, 640)]
    yield "640×480 bgr8, same size", {"shape": [480, 640, 3]}, [image("bgr8", 3, 480, 640)]
    for encoding, size in {"rgb8": 3, "bgra8": 4, "yuv422": 2, "bayer_rggb8": 1}.items():
        yield f"1280×720 {encoding} to 84×84", {"shape": [84, 84, 3]}, [image(encoding, size)]
    yield "1280×720 16UC1 to 84×84", {"shape": [84, 84], "depth": True}, [image("16UC1", 2)]
    yield "1280×720 JPEG to 84×84", {"shape": [84, 84, 3]}, [jpeg()]


def actuators():
    yield "6 numbers", {"type": "std_msgs/Float64MultiArray"}, 6
    yield "1,000 numbers", {"type": "std_msgs/Float64MultiArray"}, 1000
    yield "TwistStamped", {"type": "geometry_msgs/TwistStamped", "fields": ["linear.x", "angular.z"]}, 2
    for count in 6, 60:
        yield (
            f"trajectory, {count} joints",
            {"type": "trajectory_msgs/JointTrajectory", "joints": names(count)},
            count,
        )


def microseconds(function, inputs):
    turns = cycle(inputs)
    timer = timeit.Timer(lambda: function(*next(turns)))
    timer.timeit(len(inputs))
    number = max(len(inputs), int(0.001 / timer.timeit(1)))
    return min(timer.repeat(15, number)) / number * 1e6


def main():
    print(f"{'µs a message':42}{'rtrl_ros':>10}{'rclpy':>10}")
    for label, sensor, messages in sensors():
        cls = type(messages[0])
        config = task(sensor | {"type": f"{cls.__module__.split('.')[0]}/{cls.__name__}"})
        payloads = [serialize(message) for message in messages]
        ours = microseconds(make_decoder(config, "it").decode, [(payload,) for payload in payloads])
        theirs = microseconds(deserialize_message, [(payload, cls) for payload in payloads])
        print(f"decode {label:35}{ours:10.1f}{theirs:10.1f}")
    for label, actuator, count in actuators():
        encoder = make_encoder(task(actuator=actuator | {"low": [-1] * count, "high": [1] * count}), "it")
        command = RNG.random(count).tolist(), 1_700_000_000_123_456_789
        ours = microseconds(encoder.encode, [command])
        theirs = microseconds(serialize_message, [(encoder.message(*command),)])
        print(f"encode {label:35}{ours:10.1f}{theirs:10.1f}")


if __name__ == "__main__":
    main()
