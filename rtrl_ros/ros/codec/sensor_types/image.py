"""A camera's frames."""

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec.decoder import Decoder

TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def make(config: TaskConfig, name: str) -> Decoder | None:
    fields = config.sensors[name].fields
    if fields and "data" not in fields:
        return None
    if len(fields) > 1:
        raise config.error("`data` is the image, which needs a sensor of its own", "sensors", name, "fields")
    from rtrl_ros.ros.codec.images import make_image_reader  # only cameras pay for Pillow

    return Decoder(*make_image_reader(config, name))
