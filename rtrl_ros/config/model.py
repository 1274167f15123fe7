"""What a task file may say. The reference page is made from the descriptions here."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from rtrl_ros.config.actuator import ActuatorConfig
from rtrl_ros.config.source import Source
from rtrl_ros.config.values import (
    Code,
    Count,
    Mistake,
    Names,
    Namespace,
    Number,
    Numbers,
    RosName,
    Seconds,
    Section,
    Settings,
    States,
    Whole,
    full_type,
    listed,
)
from rtrl_ros.errors import ConfigError, did_you_mean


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

    initial: States = Field(description="The sample until the first message.")


class SensorConfig(Section):
    """A topic or a device that is observed."""

    topic: RosName | None = Field(None, description="A relative name follows `namespace`.")
    type: str | None = Field(None, description="The message type.")
    communicator: Code | None = Field(
        None, description="A `Communicator` subclass, in place of topic and type."
    )
    options: Settings = Field({}, description="Keywords for the communicator.")
    fields: Names = Field([], description="Dotted paths into the message, such as `twist.twist.linear.x`.")
    joints: Names = Field([], description="Joints to pick by name.")
    shape: Annotated[list[Count], BeforeValidator(listed)] | None = Field(
        None, description="Of an image, of a scan's sectors, or of a sample with an array of no fixed length."
    )
    crop: Annotated[list[Whole], Field(min_length=4, max_length=4)] | None = Field(
        None, description="`[top, left, height, width]` in pixels, before resizing."
    )
    depth: bool | None = Field(
        None, description="The image is depth in metres. By default it is if its name or topic says `depth`."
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
            self.type = full_type(self.type, "msg")
        if self.event and self.timeout:
            raise Mistake("an event is never stale, so it has no timeout", "timeout")
        return self


class RewardTerm(Section):
    """One term of the reward, which is their weighted sum."""

    distance: str | None = Field(None, description="The Euclidean distance of `sensor.field` from `to`.")
    to: Numbers = Field([0.0], description="One value for all, or one each.")
    value: str | None = Field(None, description="The sum of the values of `sensor.field`.")
    square: str | None = Field(None, description="The sum of the squares of `sensor.field`.")
    effort: str | None = Field(None, description="The sum of the squares of what an actuator was sent.")
    constant: Number | None = Field(None, description="The same at every step.")
    weight: Number = Field(1.0, description="What the term is multiplied by.")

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
        self.type = full_type(self.type, "msg")
        return self


class RecordConfig(Section):
    """Where and how a run is recorded. A plain path stands for `{path: …}`."""

    path: str = Field(description="The bag's folder, which must not exist.")
    compression: Literal["none", "zstd"] = Field("none", description="Of the bag's chunks.")
    frames: Literal["all", "observed"] = Field("all", description="Which camera frames are kept.")
    split_mb: Number = Field(1024, gt=0, description="The size at which a new file starts.")


def _record(value: Any) -> Any:
    return {"path": value} if type(value) in (str, int) else value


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
    params: Settings = Field({}, description="Settings that the Task reads as `self.config.params`.")
    reward: dict[str, RewardTerm] = Field({}, description="Reward terms by name.")
    bounds_penalty: Number | None = Field(
        None, description="Leaving bounds terminates, and the reward falls by this much, whatever its sign."
    )
    reset: ResetConfig = Field(
        default_factory=lambda: ResetConfig.model_validate({}), description="What a reset does."
    )
    require: list[RequireConfig] = Field([], description="What must hold for the driver to be ready.")
    connect_timeout: Seconds = Field(10.0, description="Seconds that `reset()` waits for the robot.")
    use_sim_time: bool = Field(False, description="Follow `/clock`.")
    namespace: Namespace = Field("", description="Of relative names.")
    domain_id: Whole | None = Field(None, le=232, description="By default `ROS_DOMAIN_ID`.")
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
    busy_loop: bool = Field(False, description="Spin around each tick: quicker, for much more CPU.")
    switch_interval: Seconds | None = Field(
        50e-6, description="Python's thread switch interval during an episode. With `null` it is left alone."
    )
    priority: Count | None = Field(None, le=99, description="A real-time priority for the control threads.")
    cpus: Annotated[list[Whole], BeforeValidator(listed)] | None = Field(
        None, description="CPUs to pin the control threads to."
    )

    _source: Source = PrivateAttr(default_factory=Source)

    @property
    def simulated(self) -> bool:
        return self.simulator is not None and self.sim is not False

    @property
    def sync_sensor(self) -> str | None:
        return None if self.sync is False else self.sync or next(iter(self.sensors))

    @property
    def command_size(self) -> int:
        """How many values all actuators take together."""
        return sum(len(actuator.low) for actuator in self.actuators.values())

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
        self._check_targets()
        return self

    def _check_targets(self) -> None:
        def absolute(name: str) -> str:
            return name if name.startswith("/") else f"{self.namespace}/{name}"

        commanded: dict[str, str] = {}
        for name, spec in self.actuators.items():
            if spec.target and (first := commanded.setdefault(absolute(spec.target), name)) != name:
                raise Mistake(f"'{first}' commands {absolute(spec.target)} too", "actuators", name)
        for name, spec in self.actuators.items():
            if spec.takeover and (topic := absolute(spec.takeover.topic)) in commanded:
                message = (
                    f"must differ from the command topic {topic}, or our commands would pass for a person's"
                )
                raise Mistake(message, "actuators", name, "takeover", "topic")
