"""Makes every name in a task absolute, once, so that all processes and the bag agree on them."""

import hashlib
import json
import secrets
from collections.abc import Callable

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.ros.devices import Device, find_devices

EMERGENCY_STOP, RELEASE, CONFIRM = "rtrl/emergency_stop", "rtrl/release", "rtrl/confirm"
_SHOWN_CHARACTERS = 50


def rename(config: TaskConfig, topic: Callable[[str], str], service: Callable[[str], str]) -> TaskConfig:
    """Raises `ConfigError` if names that must differ have become the same, as by a remapping."""
    config = config.model_copy(deep=True)
    takeovers = [actuator.takeover for actuator in config.actuators.values() if actuator.takeover]
    for part in (
        *config.sensors.values(),
        *config.actuators.values(),
        *config.require,
        *takeovers,
        config.teleop,
        config.reset,
    ):
        for key, resolve in (("topic", topic), ("action", topic), ("service", service)):
            if isinstance(name := getattr(part, key, None), str):
                setattr(part, key, resolve(name))
    return load_config(config)


def prefixed(config: TaskConfig, prefix: str) -> TaskConfig:
    """For a simulated robot: no name, however absolute, can reach a real one.

    The person's device is real all the same. It is only listened to, so it stays where it is.
    """

    def inside(name: str) -> str:
        return f"{prefix}/{name.lstrip('/')}"

    simulated = rename(config, inside, inside)
    if config.teleop and simulated.teleop:
        topic = config.teleop.topic
        simulated.teleop.topic = topic if topic.startswith("/") else f"{config.namespace}/{topic}"
    return simulated


def sim_prefix(config: TaskConfig) -> str:
    """A new prefix for a simulated robot, and none for a real one."""
    return f"{config.namespace}/sim_{secrets.token_hex(4)}" if config.simulated else ""


def stop_scopes(config: TaskConfig, resolved: TaskConfig) -> list[str]:
    """What an emergency stop is latched for. Unlike a simulator's prefix, it must outlast a restart."""
    return targets(prefixed(config, f"{config.namespace}/sim") if config.simulated else resolved)


def targets(config: TaskConfig) -> list[str]:
    """What the task commands: ROS names, and for a device its class and options."""
    devices = [device for device in find_devices(config) if device.actuator]
    names = [spec.target for spec in config.actuators.values() if spec.target]
    return names + [_device_name(device) for device in devices]


def _device_name(device: Device) -> str:
    """Short enough for a latch's file name, and yet unlike that of a device with any other options."""
    options = json.dumps(device.options, sort_keys=True)
    if len(options) > _SHOWN_CHARACTERS:
        options = f"{options[:_SHOWN_CHARACTERS]}... {hashlib.sha256(options.encode()).hexdigest()[:12]}"
    return f"{device.name} {options}"
