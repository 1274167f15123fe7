"""Serialized ROS messages ⇄ arrays, with no message object in between."""

from rtrl_ros.ros.codec.cdr import Malformed
from rtrl_ros.ros.codec.decoder import Decoder
from rtrl_ros.ros.codec.decoders import make_decoder, make_requirement, make_teleop_reader
from rtrl_ros.ros.codec.encoders import Encoder, command_encoders, make_encoder
from rtrl_ros.ros.codec.readers import FieldReader
from rtrl_ros.ros.codec.schema import DEVICE_TYPE, interface_class
from rtrl_ros.ros.codec.template import Template, serialize

__all__ = [
    "DEVICE_TYPE",
    "Decoder",
    "Encoder",
    "FieldReader",
    "Malformed",
    "Template",
    "command_encoders",
    "interface_class",
    "make_decoder",
    "make_encoder",
    "make_requirement",
    "make_teleop_reader",
    "serialize",
]
