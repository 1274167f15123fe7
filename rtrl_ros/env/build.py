"""From a task file to its Task and its loop. Nothing here touches a robot."""

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.layout import Layout
from rtrl_ros.core.loop import Loop
from rtrl_ros.core.task import Task, make_task
from rtrl_ros.core.teleop import TeleopReader
from rtrl_ros.core.teleop_loop import TeleopLoop, check_teleop
from rtrl_ros.core.terms.commands import HeldPosition
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.env.live import LiveBackend
from rtrl_ros.ros.codec import (
    command_encoders,
    make_decoder,
    make_encoder,
    make_requirement,
    make_teleop_reader,
)
from rtrl_ros.ros.devices import find_devices
from rtrl_ros.safety.actuator import check_zero_stop
from rtrl_ros.safety.task_bounds import check_bounds
from rtrl_ros.system.shared_child import SharedChild


def checked_layouts(config: TaskConfig) -> dict[str, Layout]:
    """Each sensor's layout. Raises `ConfigError` for all that the communicators would stumble on."""
    layouts = {name: make_decoder(config, name).layout for name in config.sensors}
    check_bounds(config, layouts)
    for name in config.actuators:
        check_zero_stop(config, name, make_encoder(config, name).fields)
        command_encoders(config, name)
        HeldPosition.of(Scope(config, layouts), name)
    for index in range(len(config.require)):
        make_requirement(config, index)
    if config.teleop:
        make_teleop_reader(config)
    find_devices(config)
    return layouts


def build_task(config: TaskConfig) -> Task:
    task = make_task(config, checked_layouts(config))
    check_teleop(task)
    return task


def build_loop(
    task: Task, ros_args: list[str], bag_begun: bool = False, shared: SharedChild | None = None
) -> Loop:
    config = task.config
    if config.lockstep:
        from rtrl_ros.sim.lockstep import LockstepBackend  # only here, since it loads MuJoCo

        return Loop(task, LockstepBackend(task, bag_begun))
    backend = LiveBackend(task, ros_args, bag_begun, shared)
    if backend.teleop_state and config.teleop and config.teleop.controls:
        return TeleopLoop(task, backend, TeleopReader(config, backend.teleop_state))
    return Loop(task, backend)
