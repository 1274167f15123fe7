"""What a task file may say. The reference page is made from the descriptions here."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from rtrl_ros.config.source import Source
from rtrl_ros.errors import ConfigError, did_you_mean

TWISTS = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")


class Mistake(ValueError):
    """Raised by a validator, to blame a key below the section that it checks."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise Mistake("needs a number, not true or false")
    return value


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise Mistake(f"names '{max(names, key=names.count)}' twice")
    return names


def _ros_name(name: str) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
        raise Mistake(f"'{name}' is no ROS name: use letters, digits and _ between single slashes")
    return name


def _namespace(name: str) -> str:
    return "/" + _ros_name(name.strip("/")) if name.strip("/") else ""


def _full_type(name: str, kind: str) -> str:
    parts = re.split(r"/|::|\.", name.strip())
    if len(parts) < 2 or parts[1:-1] not in ([], [kind]):
        raise Mistake(f"'{name}' is no type name of the form package/{kind}/Name", "type")
    return f"{parts[0]}/{kind}/{parts[-1]}"


Seconds = Annotated[float, BeforeValidator(_no_boolean), Field(gt=0, le=86400)]
Count = Annotated[int, BeforeValidator(_no_boolean), Field(ge=1)]
Numbers = Annotated[list[float], BeforeValidator(_listed), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(_listed), AfterValidator(_distinct), Field(max_length=4096)]
RosName = Annotated[str, AfterValidator(_ros_name)]
Code = Annotated[str, Field(pattern=r"^.+:[\w.]+$")]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise Mistake("unknown key." + did_you_mean(str(key), cls.model_fields), key)
        return data

    def _one_of(self, *keys: str) -> str:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            raise Mistake(f"needs exactly one of: {', '.join(keys)}", *given[1:2])
        return given[0]


class Bound(Section):
    """A range that every sample must stay in. Its name is a field, unless it has a `function`."""

    low: Numbers | None = Field(None, description="One value for all, or one each.")
    high: Numbers | None = Field(None, description="Likewise.")
    function: Code | None = Field(None, description="`module:function` from a sample to the values to bound.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low is None and self.high is None:
            raise Mistake("needs low, high or both")
        return self


class Event(Section):
    """A topic that speaks only when something happens."""

    initial: Numbers = Field(description="The sample until the first message.")


class SensorConfig(Section):
    """A topic or a device that is observed."""

    topic: RosName | None = Field(None, description="A relative name follows `namespace`.")
    type: str | None = Field(None, description="The message type.")
    communicator: Code | None = Field(
        None, description="A `Communicator` subclass, in place of topic and type."
    )
    options: dict[str, Any] = Field({}, description="Keywords for the communicator.")
    fields: Names = Field([], description="Dotted paths into the message, such as `twist.twist.linear.x`.")
    joints: Names = Field([], description="Joints to pick by name.")
    shape: Annotated[list[Count], BeforeValidator(_listed)] | None = Field(
        None, description="Of an image, of a scan's sectors, or of a sample with an array of no fixed length."
    )
    crop: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=4, max_length=4)] | None = Field(
        None, description="`[top, left, height, width]` in pixels, before resizing."
    )
    depth: bool | None = Field(
        None, description="The image is depth in metres. By default it is if the topic's name says `depth`."
    )
    window: Count = Field(1, le=100_000, description="How many of the last samples are observed.")
    timeout: Seconds | None = Field(
        None, description="Silence that is a fault. By default the largest of 0.25 s, 2 `dt` and 3 periods."
    )
    bounds: dict[str, Bound] = Field({}, description="Ranges that every sample must stay in.")
    event: Event | None = Field(None, description="The topic is never stale.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self._one_of("topic", "communicator") == "communicator":
            if self.shape is None:
                raise Mistake("a communicator's samples need a shape")
        elif self.type is None:
            raise Mistake("needs a type, such as sensor_msgs/msg/JointState")
        else:
            self.type = _full_type(self.type, "msg")
        if self.event and self.timeout:
            raise Mistake("an event is never stale, so it has no timeout", "timeout")
        return self


class Hold(Section):
    """Stop a position controller where it is."""

    hold: str = Field(description="The measured position, as `sensor.field`.")


class Takeover(Section):
    """A topic of the actuator's own type on which a person's commands arrive."""

    topic: RosName = Field(description="The teleoperation topic.")
    timeout: Seconds = Field(0.25, description="Silence that gives control back.")


def _stop(value: Any) -> Any:
    # A union's own error would list every branch.
    if isinstance(value, str) and value not in ("zero", "keep"):
        raise Mistake(f"'{value}' is none of: zero, keep, a list of values, {{hold: sensor.field}}")
    if isinstance(value, dict):
        Hold._known_keys(value)  # type: ignore[operator]
    return value


class ActuatorConfig(Section):
    """A topic, service, action or device that is commanded."""

    topic: RosName | None = Field(None, description="A relative name follows `namespace`.")
    service: RosName | None = Field(None, description="A service to call when the value changes.")
    action: RosName | None = Field(
        None, description="An action server to send a goal when the value changes."
    )
    type: str | None = Field(None, description="The message, service or action type.")
    communicator: Code | None = Field(
        None, description="A `Communicator` subclass, in place of topic and type."
    )
    options: dict[str, Any] = Field({}, description="Keywords for the communicator.")
    fields: Names = Field([], description="Dotted paths that the values fill, in order.")
    joints: Names = Field([], description="Joint names, for JointState and JointTrajectory.")
    time_from_start: Seconds | None = Field(None, description="Of a trajectory's point. By default `dt`.")
    constants: dict[str, Any] = Field({}, description="Other fields by path, such as `header.frame_id`.")
    low: Numbers = Field([], description="The least of each value.")
    high: Numbers = Field([], description="The greatest of each value.")
    values: Numbers | None = Field(None, description="The only values that are sent: the nearest is taken.")
    max_rate: Numbers | None = Field(None, description="The largest change a second. A stop ignores it.")
    stop: Annotated[Literal["zero", "keep"] | Numbers | Hold | None, BeforeValidator(_stop)] = Field(
        None,
        description="`zero`, a list of values, `{hold: sensor.field}` or `keep`. Only a Twist has a default.",
    )
    timeout: Seconds | None = Field(
        None,
        description="With no new command for this long, stop. By default the larger of 3 `dt` and 0.1 s.",
    )
    takeover: Takeover | None = Field(None, description="Where a person's commands arrive.")

    @property
    def target(self) -> str:
        """The topic, service or action that commands go to."""
        return self.topic or self.service or self.action or ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind = self._one_of("topic", "service", "action", "communicator")
        if kind != "communicator":
            if self.type is None:
                raise Mistake("needs a type, such as std_msgs/msg/Float64MultiArray")
            self.type = _full_type(self.type, {"topic": "msg", "service": "srv", "action": "action"}[kind])
        if self.takeover and kind in ("service", "action"):
            raise Mistake("only a topic or a device can be taken over", "takeover")
        self._check_limits()
        self._check_stop()
        return self

    def _check_limits(self) -> None:
        if self.values:
            self.low, self.high = self.low or [min(self.values)], self.high or [max(self.values)]
            if self.max_rate:
                raise Mistake("discrete values cannot change at a limited rate", "max_rate")
        if not self.low or not self.high:
            raise Mistake("needs low and high: limits are never guessed")
        if len(self.high) != len(self.low):
            raise Mistake(f"has {len(self.high)} values, but low has {len(self.low)}", "high")
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            if low > high:
                raise Mistake(f"{low} is above high, {high}", "low", index)
            if any(not low <= value <= high for value in self.values or ()):
                raise Mistake("must lie between low and high", "values")
        if self.max_rate:
            self.max_rate = self.max_rate * len(self.low) if len(self.max_rate) == 1 else self.max_rate
            if len(self.max_rate) != len(self.low) or min(self.max_rate) <= 0:
                raise Mistake(f"needs one positive value, or {len(self.low)}", "max_rate")

    def _check_stop(self) -> None:
        if self.stop is None and self.type not in TWISTS:
            raise Mistake(
                "needs a stop: `zero` for a velocity or a torque, `{hold: sensor.field}` for a position, "
                "`keep` for a gripper, or a list of values"
            )
        self.stop = self.stop or "zero"
        if self.stop == "keep" and self.type in TWISTS:
            raise Mistake("keeping a velocity does not stop a robot", "stop")
        if self.stop == "keep" and self.max_rate:
            raise Mistake("max_rate needs a known start: use {hold: sensor.field}", "stop")
        if isinstance(self.stop, list) and len(self.stop) != len(self.low):
            raise Mistake(f"has {len(self.stop)} values, but low has {len(self.low)}", "stop")
        if isinstance(self.stop, Hold) and not self.max_rate:
            raise Mistake("hold needs max_rate, or the next command would jump", "stop")


class RewardTerm(Section):
    """One term of the reward, which is their weighted sum."""

    distance: str | None = Field(None, description="The Euclidean distance of `sensor.field` from `to`.")
    to: Numbers = Field([0.0], description="One value for all, or one each.")
    value: str | None = Field(None, description="The sum of the values of `sensor.field`.")
    square: str | None = Field(None, description="The sum of the squares of `sensor.field`.")
    effort: str | None = Field(None, description="The sum of the squares of what an actuator was sent.")
    constant: float | None = Field(None, description="The same at every step.")
    weight: float = Field(1.0, description="What the term is multiplied by.")

    @property
    def kind(self) -> str:
        return self._one_of("distance", "value", "square", "effort", "constant")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind != "distance" and self.to != [0.0]:
            raise Mistake("goes with distance only", "to")
        return self


class ResetConfig(Section):
    """What happens between episodes, before the Task's own reset."""

    service: RosName | None = Field(None, description="A `std_srvs` Trigger or Empty to call.")
    confirm: bool = Field(False, description="Wait for a person: Enter, or the `rtrl/confirm` service.")
    timeout: Seconds = Field(30.0, description="The longest that the service, or the Task's reset, may take.")


class RequireConfig(Section):
    """A field that must have a value, or else the driver is not ready."""

    topic: RosName = Field(description="The topic.")
    type: str = Field(description="Its message type.")
    field: str = Field(description="A dotted path.")
    equals: bool | float | str = Field(description="The value that it must have.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.type = _full_type(self.type, "msg")
        return self


class RecordConfig(Section):
    """Where and how a run is recorded. A plain path stands for `{path: …}`."""

    path: str = Field(description="The bag's folder, which must not exist.")
    compression: Literal["none", "zstd"] = Field("none", description="Of the bag's chunks.")
    frames: Literal["all", "observed"] = Field("all", description="Which camera frames are kept.")
    split_mb: float = Field(1024, gt=0, description="The size at which a new file starts.")


def _record(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class TaskConfig(Section):
    """The top level. Any of these keys is also a keyword of `gymnasium.make`."""

    dt: Seconds = Field(ge=1e-4, description="Seconds a step.")
    episode_steps: Count | None = Field(
        None, description="Steps until `truncated`. By default there is no limit."
    )
    sensors: dict[str, SensorConfig] = Field(min_length=1, max_length=128, description="Sensors by name.")
    actuators: dict[str, ActuatorConfig] = Field(
        min_length=1, max_length=128, description="Actuators by name."
    )
    sync: str | Literal[False] | None = Field(
        None,
        description="The sensor that steps tick on; by default the first. With `false`, the clock alone.",
    )
    follow_sensor: bool = Field(
        True, description="Where `dt` is a whole number of the sensor's periods, keep to its clock, not ours."
    )
    task: Code | None = Field(None, description="A `Task` subclass: `module:Class`, or `file.py:Class`.")
    params: dict[str, Any] = Field({}, description="Settings that the Task reads as `self.config.params`.")
    reward: dict[str, RewardTerm] = Field({}, description="Reward terms by name.")
    bounds_penalty: float | None = Field(
        None, description="Leaving bounds terminates, and the reward falls by this much, whatever its sign."
    )
    reset: ResetConfig = Field(default_factory=lambda: ResetConfig(), description="What a reset does.")
    require: list[RequireConfig] = Field([], description="What must hold for the driver to be ready.")
    connect_timeout: Seconds = Field(10.0, description="Seconds that `reset()` waits for the robot.")
    use_sim_time: bool = Field(False, description="Follow `/clock`.")
    namespace: Annotated[str, AfterValidator(_namespace)] = Field("", description="Of relative names.")
    domain_id: int | None = Field(None, ge=0, le=232, description="By default `ROS_DOMAIN_ID`.")
    run_mode: Literal["singlethread", "multithread", "multiprocess"] = Field(
        "singlethread", description="Where the Task runs: inside `step`, on a thread, or in a process."
    )
    record: Annotated[RecordConfig | None, BeforeValidator(_record)] = Field(
        None, description="A rosbag to write."
    )
    simulator: Code | None = Field(None, description="A `Simulator` subclass that stands in for the robot.")
    sim: bool | None = Field(None, description="Start the simulator. By default true, if there is one.")
    lockstep: bool = Field(False, description="Run the simulator inside `step`, as fast as it goes.")
    agent: Code | None = Field(None, description="The agent of `rtrl run`, where none is given.")
    busy_loop: bool = Field(False, description="Spin while waiting for a step, at the cost of a core.")
    switch_interval: Annotated[float, Field(gt=0)] | None = Field(
        50e-6, description="Python's thread switch interval during an episode. With `null` it is left alone."
    )
    priority: int | None = Field(
        None, ge=1, le=99, description="A real-time priority for the control threads."
    )
    cpus: Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(_listed)] | None = Field(
        None, description="CPUs to pin the control threads to."
    )

    _source: Source = PrivateAttr(default_factory=Source)

    @property
    def simulated(self) -> bool:
        return self.simulator is not None and self.sim is not False

    @property
    def sync_sensor(self) -> str | None:
        return None if self.sync is False else self.sync or next(iter(self.sensors))

    def actuator_timeout(self, name: str) -> float:
        return self.actuators[name].timeout or max(3 * self.dt, 0.1)

    def as_plain(self) -> dict[str, Any]:
        """What `load_config` turns into this task again, fit for JSON."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def error(self, message: str, *keys: str | int) -> ConfigError:
        """An error that blames the file and line of `keys`."""
        return self._source.error(message, keys)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sync and self.sync not in self.sensors:
            raise Mistake(f"'{self.sync}' is no sensor." + did_you_mean(self.sync, self.sensors), "sync")
        for name in self.actuators:
            if self.actuator_timeout(name) <= self.dt:
                raise Mistake(f"must be longer than dt, {self.dt}", "actuators", name, "timeout")
        for key in ("sim", "lockstep"):
            if getattr(self, key) and not self.simulated:
                raise Mistake("needs a simulated robot, and this task has none", key)
        return self
