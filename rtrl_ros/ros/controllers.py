"""What the node behind a command topic says of itself, and the commands that would not fit it.

The parameters are those of ros2_control's forward and trajectory controllers, which drop a command that
does not fit, or carry it out on the wrong joints, and tell only their own log.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python

from rtrl_ros.config import ActuatorConfig, Hold, TaskConfig
from rtrl_ros.errors import did_you_mean
from rtrl_ros.ros import graph
from rtrl_ros.ros.codec import make_encoder
from rtrl_ros.ros.queries import Query

FORWARD_TYPE = "std_msgs/msg/Float64MultiArray"
TRAJECTORY_TYPE = "trajectory_msgs/msg/JointTrajectory"
_PARTIAL, _INTEGRATION = "allow_partial_joints_goal", "allow_integration_in_goal_trajectories"
_MOVING_END = "allow_nonzero_velocity_at_trajectory_end"
_TRAJECTORY_PARAMETERS = ("joints", "command_interfaces", _PARTIAL, _INTEGRATION, _MOVING_END)
PARAMETERS = {
    FORWARD_TYPE: ("joints", "interface_name"),
    TRAJECTORY_TYPE: _TRAJECTORY_PARAMETERS,
    "control_msgs/action/FollowJointTrajectory": _TRAJECTORY_PARAMETERS,
}
"""What a controller is asked, by the type of its commands."""


@dataclass
class Controller:
    name: str
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def joints(self) -> list[str]:
        """In the order of a command's values. Empty if it does not say."""
        joints = self.parameters.get("joints")
        return joints if isinstance(joints, list) and all(isinstance(j, str) for j in joints) else []

    @property
    def interface(self) -> str:
        """What the values are, such as `position`, `velocity` or `effort`. Empty if it does not say."""
        interface = self.parameters.get("interface_name")
        return interface if isinstance(interface, str) else ""


def owner_of(node: Node, target: str, type_name: str) -> str:
    """The node whose parameters speak of the commands to a topic or an action, or "" if there is none."""
    if type_name not in PARAMETERS:
        return ""
    services = dict(node.get_service_names_and_types())
    if f"{(parent := target.rpartition('/')[0])}/get_parameters" in services:
        return parent
    # A controller's topic may be remapped. But of a node that takes several of this type, any may be meant.
    managed = {name.rsplit("/", 2)[0] or "/" for name in services if name.endswith("/list_controllers")}
    for listener in graph.listeners(node, target, type_name)[0]:
        name = graph.full_name(listener)
        if listener.node_namespace in managed and f"{name}/get_parameters" in services:
            heard = node.get_subscriber_names_and_types_by_node(listener.node_name, listener.node_namespace)
            if sum(type_name in types for _, types in heard) == 1:
                return name
    return ""


class ControllerQuery(Query):
    def __init__(self, node: Node, owner: str, type_name: str) -> None:
        self._owner, self._names = owner, PARAMETERS[type_name]
        # One each: a node that lacks one of the names in a request answers with no values at all.
        requests = [GetParameters.Request(names=[name]) for name in self._names]
        super().__init__(node, GetParameters, f"{owner}/get_parameters", requests)

    @property
    def controller(self) -> Controller:
        answers = zip(self._names, self.answers, strict=True)
        values = {name: answer.values[0] for name, answer in answers if answer and answer.values}
        return Controller(self._owner, {name: parameter_value_to_python(v) for name, v in values.items()})


def misfits(config: TaskConfig, name: str, controller: Controller) -> list[str]:
    """Why the controller would reject or misread the commands of that actuator."""
    spec = config.actuators[name]
    if not controller.joints:
        return []
    if spec.type == FORWARD_TYPE:
        found = _forward_misfits(config, spec, controller)
    else:
        encoder = make_encoder(config, name)
        commands = [encoder.message(values, 0) for values in (spec.low, spec.high)]
        found = _trajectory_misfits([getattr(each, "trajectory", each) for each in commands], controller)
    return [f"actuator '{name}' {misfit}" for misfit in found]


def _forward_misfits(config: TaskConfig, spec: ActuatorConfig, controller: Controller) -> Iterator[str]:
    if not (interface := controller.interface):
        return
    sensor, _, held = spec.stop.hold.partition(".") if isinstance(spec.stop, Hold) else ("", "", "")
    joints = spec.joints
    if sensor in config.sensors and not joints:  # a stop sends that sensor's values, in its order
        joints = config.sensors[sensor].joints
    drives = f"{controller.name} drives {', '.join(controller.joints)}"
    if len(spec.low) != len(controller.joints):
        yield f"has {len(spec.low)} values, but {drives}"
    elif joints and joints != controller.joints:
        yield f"sends values for {', '.join(joints)}, but {drives}, in that order"

    if interface == "position" and (spec.stop == "zero" or held in ("velocity", "effort")):
        stop = f"{{hold: {sensor}.{held}}}" if held else "zero"
        yield (
            f"has `stop: {stop}`, but {controller.name} takes positions, so every stop would throw the "
            "joints to 0. Use `{hold: sensor.position}`, or list the values if that is meant"
        )
    elif interface == "velocity" and (spec.stop == "keep" or sensor):
        yield f"would not stop, since {controller.name} takes velocities. Use `stop: zero`"
    elif interface == "effort" and held in ("position", "velocity"):
        yield f"would send a {held} as its stop, but {controller.name} takes efforts. Use `stop: zero`"


def _trajectory_misfits(extremes: list[Any], controller: Controller) -> Iterator[str]:
    """`extremes` are the trajectories that the actuator sends at its low and at its high limits."""
    names, point, says = extremes[0].joint_names, extremes[0].points[0], controller.parameters.get
    rejects = f"so {controller.name} would reject every command"
    if unknown := [name for name in names if name not in controller.joints]:
        hint = did_you_mean(unknown[0], controller.joints)
        yield f"names the unknown joint '{unknown[0]}', {rejects}.{hint}"
    elif not says(_PARTIAL) and (missing := [joint for joint in controller.joints if joint not in names]):
        yield f"leaves out {', '.join(missing)}, {rejects}. List all its joints, or set its `{_PARTIAL}`"

    if not len(point.positions) and not says(_INTEGRATION):
        yield f"sends no positions, {rejects}. Use `fields: [positions]`, or a velocity controller"
    elif says(_MOVING_END) is False and any(any(each.points[-1].velocities) for each in extremes):
        yield (
            f"sends velocities, and {controller.name} rejects a trajectory that ends in motion. "
            f"Use `fields: [positions]`, or set its `{_MOVING_END}`"
        )
    if len(point.effort) and "effort" not in (says("command_interfaces") or ()):
        yield f"sends efforts without an effort interface, {rejects}"
