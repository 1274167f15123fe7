"""What a task file may say. The reference page is made from the descriptions here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr, TypeAdapter, model_validator
from typing_extensions import Self

from rtrl_ros.config.actuator import ActuatorConfig, Hold
from rtrl_ros.config.sensor import Bound, RequireConfig, SensorConfig
from rtrl_ros.config.source import Keys, Source
from rtrl_ros.config.teleop import VERDICTS, TeleopConfig
from rtrl_ros.config.terms import (
    ActionConfig,
    BackOffConfig,
    EndConfig,
    ObservationTerm,
    RewardTerm,
    SignalConfig,
    Term,
)
from rtrl_ros.config.urdf import Urdf, parse_urdf
from rtrl_ros.config.values import (
    Code,
    Count,
    Mistake,
    Namespace,
    Number,
    RosName,
    Seconds,
    Section,
    Settings,
    States,
    Whole,
    listed,
)
from rtrl_ros.errors import ConfigError, did_you_mean

Places = dict[str, States]


def _places(value: Any) -> Any:
    # The branch is chosen here, as a union's own error would list them all.
    return TypeAdapter(list[Places] if isinstance(value, list) else Places).validate_python(value)


class ResetConfig(Section):
    """What happens between episodes, before the Task's own reset."""

    service: RosName | None = Field(
        None, description="A service to call, of the type `std_srvs` Trigger or Empty."
    )
    confirm: bool = Field(False, description="Wait for a person: Enter, or the `rtrl/confirm` service.")
    back_off: BackOffConfig | None = Field(None, description="How to get free of a contact, before `to`.")
    to: Annotated[Places | list[Places], BeforeValidator(_places)] = Field(
        {}, description="`{actuator: positions}` to drive to, or a list of such places to pass in turn."
    )
    speed: Annotated[Number, Field(gt=0)] | None = Field(
        None, description="The fastest that `to` moves a measured joint. By default, as the limits allow."
    )
    tolerance: Number = Field(0.05, gt=0, description="How far from `to` a joint may come to rest.")
    timeout: Seconds = Field(
        30.0, description="The longest that the service, `to` or the Task's reset may take."
    )

    @property
    def stages(self) -> list[Places]:
        return [places for places in (self.to if isinstance(self.to, list) else [self.to]) if places]


class RecordConfig(Section):
    """Where and how a run is recorded. A plain path stands for `{path: …}`."""

    path: str = Field(description="The bag's folder, which must not exist.")
    compression: Literal["none", "zstd"] = Field("none", description="Of the bag's chunks.")
    frames: Literal["all", "observed"] = Field("all", description="Which camera frames are kept.")
    thin_after_mb: Number | None = Field(
        None,
        ge=0,
        description="Once this many MB of frames are kept, only every 100th episode keeps its frames. "
        "It needs `frames: observed`.",
    )
    split_mb: Number = Field(1024, gt=0, description="The size at which a new file starts.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.thin_after_mb is not None and self.frames != "observed":
            raise Mistake("needs `frames: observed`", "thin_after_mb")
        return self


def _record(value: Any) -> Any:
    return {"path": value} if type(value) in (str, int) else value


class TaskConfig(Section):
    """The top level. Any of these keys is also a keyword of `gymnasium.make`."""

    dt: Seconds = Field(ge=1e-4, description="The length of a step, in seconds.")
    episode_steps: Count | None = Field(
        None, description="Steps until `truncated`. By default there is no limit."
    )
    sensors: dict[str, SensorConfig] = Field(min_length=1, max_length=128, description="Sensors by name.")
    actuators: dict[str, ActuatorConfig] = Field(
        min_length=1, max_length=128, description="Actuators by name."
    )
    sync: str | Literal[False] | None = Field(
        None,
        description="The sensor whose sample [ends each step](architecture.md#one-step). By default the "
        "first. With `false`, steps end by the clock alone.",
    )
    follow_sensor: bool = Field(
        True,
        description="If `dt` is a whole number of that sensor's periods, steps follow its clock. With "
        "`false` they keep to this computer's.",
    )
    task: Code | None = Field(None, description="A `Task` subclass: `module:Class`, or `file.py:Class`.")
    instruction: str = Field(
        "", description="The task in words, for datasets and for policies that read them."
    )
    params: Settings = Field({}, description="Settings that the Task reads as `self.config.params`.")
    urdf: str | None = Field(
        None, description="The robot's description: a file beside this one, or its text."
    )
    signals: dict[str, SignalConfig] = Field({}, max_length=256, description="Computed values by name.")
    observation: Annotated[list[ObservationTerm], BeforeValidator(listed), Field(min_length=1)] | None = (
        Field(None, description="The values that are observed, in order. By default, every sensor.")
    )
    action: dict[str, ActionConfig] = Field(
        {}, description="Action terms by name, in order. By default, every actuator's own values."
    )
    ends: dict[str, EndConfig] = Field({}, max_length=256, description="What ends an episode, by name.")
    reward: dict[str, RewardTerm] = Field({}, description="Reward terms by name.")
    bounds: dict[str, Bound] = Field(
        {}, description="Ranges that signals, or any other values, must stay in."
    )
    bounds_penalty: Number | None = Field(
        None,
        description="Leaving bounds terminates the episode, and takes this much from the reward. Its sign "
        "is ignored. Without it, the episode is truncated.",
    )
    reset: ResetConfig = Field(
        default_factory=lambda: ResetConfig.model_validate({}), description="What a reset does."
    )
    teleop: TeleopConfig | None = Field(None, description="The device with which a person drives.")
    require: list[RequireConfig] = Field([], description="What must hold for the driver to be ready.")
    connect_timeout: Seconds = Field(10.0, description="Seconds that `reset()` waits for the robot.")
    use_sim_time: bool = Field(False, description="Take the time from a simulator's `/clock`.")
    namespace: Namespace = Field("", description="The prefix of the ROS names that do not begin with `/`.")
    domain_id: Whole | None = Field(None, le=232, description="The ROS domain. By default `ROS_DOMAIN_ID`.")
    stop_domain_id: Whole | None = Field(
        None,
        le=232,
        description="For a simulated robot: the domain in which `rtrl stop` stops it. By default its own.",
    )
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
    busy_loop: bool = Field(
        False,
        description="Poll, and do not sleep, near each step's end. The reaction is a little quicker, for "
        "much more CPU.",
    )
    switch_interval: Seconds | None = Field(
        50e-6, description="Python's `sys.setswitchinterval` during an episode. With `null` it is left alone."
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

    @property
    def description(self) -> Urdf | None:
        return parse_urdf(self.urdf) if self.urdf else None

    @property
    def continuous_joints(self) -> frozenset[str]:
        """Those that the URDF says turn without end."""
        joints = self.description.joints.values() if self.description else ()
        return frozenset(joint.name for joint in joints if joint.kind == "continuous")

    @property
    def terms(self) -> list[Term]:
        return [*self.signals.values(), *self.action.values(), *self.ends.values()]

    @property
    def task_code(self) -> list[str]:
        """Every `module:Name` that making the Task imports."""
        return [code for code in (self.task, *(term.code for term in self.terms)) if code]

    @property
    def knows_success(self) -> bool:
        return any(end.success for end in self.ends.values()) or bool(self.teleop and self.teleop.success)

    def verdict_reward(self, verdict: str) -> float:
        """What a person's verdict adds to the last step's reward. A success is worth the task's own, or 1."""
        if verdict in self.ends:
            return self.ends[verdict].reward
        if verdict != "success":
            return 0.0
        return max((end.reward for end in self.ends.values() if end.success and end.reward > 0), default=1.0)

    def is_success(self, cause: str) -> bool | None:
        """Of an episode that ended with `cause`. None if neither the task nor a person says."""
        if cause in self.ends and self.ends[cause].success:
            return True
        return cause == "success" if self.knows_success or cause in VERDICTS else None

    @property
    def all_bounds(self) -> dict[str, Bound]:
        """By the name that a breach reports."""
        sensors = self.sensors.items()
        return {
            f"{name}.{key}": it for name, spec in sensors for key, it in spec.bounds.items()
        } | self.bounds

    def penalty_of(self, bound: Bound | None) -> float | None:
        """How far the reward falls when it is left. With None the episode is only truncated."""
        penalty = bound.penalty if bound and bound.penalty is not None else self.bounds_penalty
        return None if penalty is None else abs(penalty)

    def actuator_timeout(self, name: str) -> float:
        return self.actuators[name].timeout or max(3 * self.dt, 0.1)

    def as_plain(self) -> dict[str, Any]:
        """What `load_config` turns into this task again, fit for JSON."""
        return self.model_dump(mode="json", exclude_defaults=True, by_alias=True)

    def error(self, message: str, *keys: str | int) -> ConfigError:
        """An error that blames the file and line of `keys`."""
        return self._source.error(message, keys)

    @contextmanager
    def blame(self, *keys: str | int) -> Iterator[None]:
        """Give a `ConfigError` from the block the file and line of `keys`."""
        try:
            yield
        except ConfigError as error:
            raise self.error(str(error), *keys) from error.__cause__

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
        self._check_names()
        self._check_bounds()
        return self

    def _check_bounds(self) -> None:
        for name, bound in self.bounds.items():
            sensor, _, key = name.partition(".")
            if sensor in self.sensors and key in self.sensors[sensor].bounds:
                raise Mistake(f"sensor '{sensor}' has this bound too: rename one", "bounds", name)
            if bound.function:
                raise Mistake(
                    "goes with a sensor's bounds only. Here, name a signal", "bounds", name, "function"
                )
        can_back_off = any(isinstance(spec.stop, Hold) for spec in self.actuators.values())
        for name, bound in self.all_bounds.items():
            if bound.back_off and not can_back_off:
                message = f"the back_off of {name} needs a `hold` stop. Others back off in the reset"
                raise Mistake(message, "actuators")

    def _check_names(self) -> None:
        for name in self.signals:
            if name in self.sensors or name == "last_action":
                raise Mistake("the name is taken, by a sensor or by last_action", "signals", name)
            if not name or set(name) & set(".[]"):
                raise Mistake("a signal's name has no dots and no brackets", "signals", name)
        for name, end in self.ends.items():
            if name in ("", "task", "step limit", "discard") or name.startswith("bounds:"):
                raise Mistake("this name is a cause with another meaning: rename the end", "ends", name)
            if name == ("failure" if end.success else "success"):
                raise Mistake(
                    f"an end of this name needs success: {str(not end.success).lower()}", "ends", name
                )
        named: list[tuple[str, Keys]] = [
            (term.actuator, ("action", name, "actuator")) for name, term in self.action.items()
        ]
        for index, places in enumerate(self.reset.stages):
            stage = (index,) if isinstance(self.reset.to, list) else ()
            named += [(name, ("reset", "to", *stage, name)) for name in places]
        for name, keys in named:
            if name not in self.actuators:
                raise Mistake(f"'{name}' is no actuator." + did_you_mean(name, self.actuators), *keys)

    def _check_targets(self) -> None:
        def absolute(name: str) -> str:
            return name if name.startswith("/") else f"{self.namespace}/{name}"

        commanded: dict[str, str] = {}
        for name, spec in self.actuators.items():
            if spec.target and (first := commanded.setdefault(absolute(spec.target), name)) != name:
                raise Mistake(f"'{first}' commands {absolute(spec.target)} too", "actuators", name)
        inputs: dict[Keys, Any] = {
            ("actuators", n, "takeover"): a.takeover for n, a in self.actuators.items()
        }
        for keys, person in (inputs | {("teleop",): self.teleop}).items():
            if person and (topic := absolute(person.topic)) in commanded:
                message = (
                    f"must differ from the command topic {topic}, or our commands would pass for a person's"
                )
                raise Mistake(message, *keys, "topic")
