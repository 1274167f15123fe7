"""Where each actuator's commands go: a topic, a service or action, or a device."""

from collections.abc import Sequence

from rclpy.node import Node

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.callers import CommandCaller
from rtrl_ros.ros.capture import Capture
from rtrl_ros.ros.clocks import Clocks
from rtrl_ros.ros.devices import Device, DeviceWriter, device_topic
from rtrl_ros.ros.publishers import CommandPublisher

CommandOutput = CommandPublisher | CommandCaller | DeviceWriter


def make_outputs(
    config: TaskConfig,
    node: Node,
    spun_node: Node,
    devices: Sequence[Device],
    clocks: Clocks,
    capture: Capture | None,
) -> dict[str, CommandOutput]:
    outputs: dict[str, CommandOutput] = {}
    for name, spec in config.actuators.items():
        if spec.topic:
            outputs[name] = CommandPublisher(node, config, name, spec.topic, clocks.ros, capture)
        elif spec.communicator:
            mirror = CommandPublisher(
                node, config, name, device_topic(node, name, "actuator"), clocks.ros, capture
            )
            outputs[name] = DeviceWriter(
                next(device for device in devices if device.actuator == name), mirror
            )
        else:
            outputs[name] = CommandCaller(spun_node, config, name, clocks.ros)
    return outputs
