"""An actuator in a task file: where commands go, their limits, and the stop."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from typing_extensions import Self

from rtrl_ros.config.values import (
    Code,
    Mistake,
    Names,
    Numbers,
    RosName,
    Seconds,
    Section,
    Settings,
    States,
    check_range,
    full_type,
)

TWISTS = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")


class Hold(Section):
    """Stop a position controller where it is."""

    hold: str = Field(description="The measured position, such as `arm.position`.")


class Takeover(Section):
    """A topic of the actuator's own type on which a person's commands arrive."""

    topic: RosName = Field(description="The topic of a person's commands, of the actuator's own type.")
    timeout: Seconds = Field(
        0.25, description="After this many seconds of silence, the agent has control again."
    )


class Falls(Section):
    """For a robot that falls when it is stopped, such as one on legs."""

    keep_for: Seconds = Field(
        5.0, description="For how many seconds the reset's last command is repeated, if no action comes."
    )
    stop_constants: Settings = Field({}, description="Constants that differ in the stop, such as the gains.")


def _stop(value: Any) -> Any:
    if isinstance(value, str) and value not in ("zero", "keep"):
        raise Mistake(f"'{value}' is none of: zero, keep, a list of values, {{hold: sensor.field}}")
    # The branch is chosen here, as a union's own error would list them all.
    if isinstance(value, dict):
        return Hold.model_validate(value)
    if value is None or isinstance(value, str | Hold):
        return value
    return TypeAdapter(Numbers).validate_python(value)


class ActuatorConfig(Section):
    """A topic, service, action or device that is commanded."""

    topic: RosName | None = Field(
        None, description="The topic to publish on. Unless it begins with `/`, it is below `namespace`."
    )
    service: RosName | None = Field(None, description="A service to call when the value changes.")
    action: RosName | None = Field(
        None, description="An action server to send a goal when the value changes."
    )
    type: str | None = Field(None, description="The message, service or action type.")
    communicator: Code | None = Field(
        None, description="For a device with no ROS driver: your `Communicator` subclass."
    )
    options: Settings = Field({}, description="Keywords for the communicator.")
    fields: Names = Field([], description="Dotted paths that the values fill, in order.")
    joints: Names = Field([], description="Joint names, for JointState and JointTrajectory.")
    time_from_start: Seconds | None = Field(
        None, description="Seconds in which to reach a trajectory's point. By default `dt`."
    )
    constants: Settings = Field({}, description="Fixed values for other fields, such as `header.frame_id`.")
    finish: Code | None = Field(
        None, description="A function that is given each message to complete, as with a checksum."
    )
    low: Numbers = Field([], description="The lower limit of each value. Required, unless `values` is given.")
    high: Numbers = Field([], description="The upper limit of each value. Required with `low`.")
    values: States | None = Field(
        None, description="The only values that may be sent. A command becomes the nearest one."
    )
    max_rate: Numbers | None = Field(
        None, description="How much a command may change in a second. A stop ignores it."
    )
    max_lead: Numbers | None = Field(
        None,
        description="With `hold`: how far a command may be from the measured position. By default half a "
        "second of `max_rate`.",
    )
    stop: Annotated[Literal["zero", "keep"] | Numbers | Hold | None, BeforeValidator(_stop)] = Field(
        None,
        description="`zero`, a list of values, `{hold: sensor.field}` or `keep`. Only a Twist has a default.",
    )
    timeout: Seconds | None = Field(
        None,
        description="The robot is stopped if the agent sends no action for this many seconds. By default "
        "the larger of 3 `dt` and 0.1 s.",
    )
    takeover: Takeover | None = Field(None, description="Where a person's commands arrive.")
    falls: Falls | None = Field(
        None, description="Give this, if only as `{}`, for a robot that falls when it is stopped."
    )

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
            self.type = full_type(self.type, {"topic": "msg", "service": "srv", "action": "action"}[kind])
        if self.takeover and kind in ("service", "action"):
            raise Mistake("only a topic or a device can be taken over", "takeover")
        for key in ("falls", "finish"):
            if getattr(self, key) and kind != "topic":
                raise Mistake("goes with a topic only", key)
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
        check_range(self.low, self.high)
        for low, high in zip(self.low, self.high, strict=True):
            if any(not low <= value <= high for value in self.values or ()):
                raise Mistake("must lie between low and high", "values")
        for key in ("max_rate", "max_lead"):
            if values := getattr(self, key):
                if len(values) not in (1, len(self.low)) or min(values) <= 0:
                    raise Mistake(f"needs one positive value, or {len(self.low)}", key)
                setattr(self, key, values * (len(self.low) // len(values)))

    def _check_stop(self) -> None:
        if self.stop is None and self.type not in TWISTS:
            raise Mistake(
                "needs a stop: `zero` for a velocity or a torque, `{hold: sensor.field}` for a position, "
                "`keep` for a gripper, or a list of values"
            )
        self.stop = self.stop or "zero"
        if self.type in TWISTS and (self.stop == "keep" or isinstance(self.stop, Hold)):
            raise Mistake("keeping a velocity does not stop a robot", "stop")
        if self.stop == "keep" and self.max_rate:
            raise Mistake("max_rate needs a known start: use {hold: sensor.field}", "stop")
        if isinstance(self.stop, list) and len(self.stop) != len(self.low):
            raise Mistake(f"has {len(self.stop)} values, but low has {len(self.low)}", "stop")
        if isinstance(self.stop, Hold) and not self.max_rate:
            raise Mistake("hold needs max_rate, or the next command would jump", "stop")
        if self.max_lead and not isinstance(self.stop, Hold):
            raise Mistake("needs a measured position: use `stop: {hold: sensor.field}`", "max_lead")
