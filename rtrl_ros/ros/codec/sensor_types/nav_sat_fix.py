"""A satellite receiver goes on sending a position when it has no fix."""

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec.cdr import Blind, Payload
from rtrl_ros.ros.codec.decoder import Decoder, Values
from rtrl_ros.ros.codec.fields import field_decoder
from rtrl_ros.ros.codec.readers import value_reader

TYPES = ("sensor_msgs/msg/NavSatFix",)
_NO_FIX = -1  # -2 only says that the driver has not set the status


def make(config: TaskConfig, name: str) -> Decoder | None:
    if {"status", "status.status"} & set(config.sensors[name].fields):
        return None  # the task judges for itself
    fields, read_status = field_decoder(config, name), value_reader(TYPES[0], "status.status")

    def decode(payload: Payload) -> Values | None:
        if read_status(payload) == _NO_FIX:
            raise Blind("the receiver has no fix")
        return fields.decode(payload)

    return Decoder(fields.layout, decode)
