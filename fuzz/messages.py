"""Fuzz the decoders of serialized messages: `python fuzz/messages.py [libFuzzer flags]`.

A payload must give a finite sample of the promised shape, or Malformed, within the caps below.
Its first byte picks the sensor. Decoders live on between inputs, and must agree with a new one,
so a cached plan that fits the wrong message is a finding too. The corpus grows in build/fuzz.
"""

import io
import struct
import sys
from pathlib import Path

import atheris
import numpy as np
from geometry_msgs.msg import Point32, PoseStamped
from nav_msgs.msg import Path as Route
from PIL import Image as Picture
from sensor_msgs.msg import ChannelFloat32, CompressedImage, Image, JointState, LaserScan, PointCloud
from std_msgs.msg import Float32MultiArray, MultiArrayDimension, MultiArrayLayout

from rtrl_ros.config import TaskConfig

with atheris.instrument_imports(include=["rtrl_ros.ros.codec", "PIL"]):
    import rtrl_ros.ros.codec.images
    import rtrl_ros.ros.codec.sensor_types.laser_scan
    import rtrl_ros.ros.codec.sensor_types.range  # noqa: F401
    from rtrl_ros.ros.codec import Malformed, make_decoder, serialize

CAPS = ["-max_total_time=60", "-timeout=2", "-rss_limit_mb=768", "-malloc_limit_mb=256", "-max_len=4096"]


def images(*encodings):
    return [
        Image(height=4, width=4, step=32, encoding=name, data=bytes(range(256)) * 2) for name in encodings
    ]


def compressed(kind, mode, format, header=b""):
    file = io.BytesIO()
    Picture.linear_gradient("L").resize((8, 8)).convert(mode).save(file, kind)
    return CompressedImage(format=format, data=header + file.getvalue())


def cases():
    """Sensors, each with valid messages to start from."""
    arm = JointState(name=["b", "other", "a"], position=[1, 2, 3], velocity=[4, 5, 6])
    yield {"joints": ["a", "b"], "fields": ["velocity", "position"]}, [arm]
    yield (
        {"fields": ["poses[1].pose", "poses.pose.position.x"], "shape": 9},
        [Route(poses=[PoseStamped()] * 2)],
    )
    cloud = PointCloud(points=[Point32()] * 4, channels=[ChannelFloat32(name="c", values=[1, 2])])
    yield {"fields": ["channels[0].values"], "shape": 2}, [cloud]
    layout = MultiArrayLayout(dim=[MultiArrayDimension(label="x")])
    yield {"shape": 64}, [Float32MultiArray(layout=layout, data=range(64))]
    yield {"shape": 4}, [LaserScan(angle_max=1.0, angle_increment=0.1, range_max=9.0, ranges=range(11))]
    colours = images("rgb8", "bgra16", "mono8", "bayer_grbg8", "bayer_rggb16", "yuv422", "nv21", "nv24")
    yield {"shape": [3, 3, 3]}, colours
    yield {"shape": [2, 2, 1], "crop": [1, 1, 2, 2]}, colours
    yield {"shape": [3, 3], "depth": True}, images("16UC1", "32FC1", "64FC1")
    files = [compressed("png", mode, "png") for mode in ("1", "P", "LA", "RGBA", "I;16")]
    files += [compressed("jpeg", mode, "jpeg") for mode in ("L", "RGB", "CMYK")]
    yield {"shape": [3, 3, 3]}, [*files, compressed("png", "L", "bayer_rggb8; png compressed")]
    inverse = compressed("png", "I;16", "32FC1; compressedDepth png", struct.pack("<iff", 0, 100, 1))
    yield {"shape": [3, 3], "depth": True}, [inverse]


def task(sensor, cls):
    sensor = sensor | {"topic": "in", "type": f"{cls.__module__.split('.')[0]}/{cls.__name__}"}
    actuator = {"topic": "out", "type": "std_msgs/Float64", "low": 0, "high": 1, "stop": "zero"}
    return TaskConfig(dt=0.1, sensors={"it": sensor}, actuators={"it": actuator})


CASES = list(cases())
TASKS = [task(sensor, type(messages[0])) for sensor, messages in CASES]
DECODERS = [make_decoder(config, "it") for config in TASKS]


def outcome(decoder, payload):
    decoder.forget()
    try:
        sample = decoder.decode(payload)
    except Malformed:
        return "malformed"
    if sample is None:
        return None
    assert np.shape(sample) == decoder.layout.shape
    assert np.isfinite(np.array(sample, np.float32)).all()
    assert not decoder.layout.is_image or sample.dtype == decoder.layout.dtype
    return np.array(sample).tolist()


def check(data):
    number, payload = sum(data[:1]) % len(CASES), data[1:]
    seasoned = outcome(DECODERS[number], memoryview(payload))
    assert seasoned == outcome(make_decoder(TASKS[number], "it"), payload)


def main():
    corpus = Path(__file__).parents[1] / "build" / "fuzz" / "messages"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (_, messages) in enumerate(CASES):
        for index, message in enumerate(messages):
            (corpus / f"{number}-{index}").write_bytes(bytes([number]) + serialize(message))
    atheris.Setup([sys.argv[0], *CAPS, f"-artifact_prefix={corpus}-", *sys.argv[1:], str(corpus)], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
