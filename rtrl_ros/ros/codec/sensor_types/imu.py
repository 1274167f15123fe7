"""An IMU marks what it does not measure by a covariance that begins with -1."""

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec.cdr import Malformed, Payload
from rtrl_ros.ros.codec.decoder import Decoder, Values
from rtrl_ros.ros.codec.fields import field_decoder
from rtrl_ros.ros.codec.readers import value_reader

TYPES = ("sensor_msgs/msg/Imu",)
_QUANTITIES = ("orientation", "angular_velocity", "linear_acceleration")


def make(config: TaskConfig, name: str) -> Decoder:
    fields = field_decoder(config, name)
    chosen = {field.partition(".")[0] for field in config.sensors[name].fields}
    marks = {each: value_reader(TYPES[0], f"{each}_covariance[0]") for each in _QUANTITIES if each in chosen}

    def decode(payload: Payload) -> Values | None:
        for quantity, read_mark in marks.items():
            if read_mark(payload) == -1:
                raise Malformed(f"the IMU does not measure '{quantity}': its covariance begins with -1")
        return fields.decode(payload)

    return Decoder(fields.layout, decode)
