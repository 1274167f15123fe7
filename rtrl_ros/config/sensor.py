"""What a task file may say of a sensor, its bounds, and what the driver must report."""

import math
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from typing_extensions import Self

from rtrl_ros.config.values import (
    Code,
    Count,
    Mistake,
    Names,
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


class Bound(Section):
    """A range that every sample must stay in. Its name says of what, unless `value` or `function` does."""

    model_config = ConfigDict(allow_inf_nan=True)

    low: Numbers | None = Field(
        None, description="The lower bound: one number for all, or one for each. `-.inf` is no bound."
    )
    high: Numbers | None = Field(None, description="The upper bound, in the same form. `.inf` is no bound.")
    value: str | None = Field(
        None, description="At the top level: the [value](#values) to bound. By default it is NAME."
    )
    function: Code | None = Field(
        None,
        description="In a sensor: [a function](safety.md#a-bounds-function) that is given each sample, and "
        "returns the numbers to bound.",
    )
    penalty: Number | None = Field(None, description="This bound's own `bounds_penalty`.")
    fatal: bool = Field(
        False,
        description="After this bound is left, the next reset waits for a person, as with `reset.confirm`.",
    )
    back_off: Number | None = Field(
        None,
        ge=0,
        le=4,
        description="A `hold` stop returns to where the robot was when the value began to rise, but at most "
        "this many seconds ago. By default 2 for a force, a torque or an effort, and otherwise "
        "0.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low is None and self.high is None:
            raise Mistake("needs low, high or both")
        if not all(low < math.inf for low in self.low or ()):
            raise Mistake("must be a number or -.inf", "low")
        if not all(high > -math.inf for high in self.high or ()):
            raise Mistake("must be a number or .inf", "high")
        if not math.isfinite(self.penalty or 0):
            raise Mistake("must be a finite number", "penalty")
        return self


class Event(Section):
    """A topic that speaks only when something happens."""

    initial: States = Field(description="The sample until the first message.")


class SensorConfig(Section):
    """A topic or a device that is observed."""

    topic: RosName | None = Field(
        None, description="The topic to read. Unless it begins with `/`, it is below `namespace`."
    )
    type: str | None = Field(None, description="The message type, such as `sensor_msgs/msg/JointState`.")
    communicator: Code | None = Field(
        None, description="For a device with no ROS driver: your `Communicator` subclass."
    )
    options: Settings = Field({}, description="Keywords for the communicator.")
    fields: Names = Field([], description="Dotted paths into the message, such as `twist.twist.linear.x`.")
    joints: Names = Field([], description="Joints to pick by name.")
    shape: Annotated[list[Count], BeforeValidator(listed)] | None = Field(
        None,
        description="The shape of an image, a scan's number of sectors, or the size of a sample that has an "
        "array of no fixed length.",
    )
    crop: Annotated[list[Whole], Field(min_length=4, max_length=4)] | None = Field(
        None, description="`[top, left, height, width]` in pixels, before resizing."
    )
    depth: bool | None = Field(
        None, description="The image is depth in metres. By default it is if its name or topic says `depth`."
    )
    range_max: Annotated[Number, Field(gt=0)] | None = Field(
        None, description="For a scan: whatever is farther counts as this many metres away."
    )
    window: Count = Field(1, le=100_000, description="How many of the last samples are observed.")
    timeout: Seconds | None = Field(
        None,
        description="Seconds of silence that are a fault. By default the largest of 0.25 s, 2 `dt` and 3 of "
        "the sensor's periods.",
    )
    bounds: dict[str, Bound] = Field({}, description="Ranges that every sample must stay in.")
    state: bool = Field(False, description="The topic is sent only when it changes, so silence is no fault.")
    event: Event | None = Field(
        None, description="The topic is sent only when something happens, and perhaps never."
    )
    stamps: bool = Field(True, description="Judge a sample's age by its stamp too, not only by its arrival.")
    publisher: Annotated[list[RosName], BeforeValidator(listed)] = Field(
        [], description="The node, or nodes, to listen to where several publish the topic."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self._one_of("topic", "communicator") == "communicator":
            if self.shape is None:
                raise Mistake("a communicator's samples need a shape")
        elif self.type is None:
            raise Mistake("needs a type, such as sensor_msgs/msg/JointState")
        else:
            self.type = full_type(self.type, "msg")
        if (self.event or self.state) and self.timeout:
            raise Mistake("an event or a state is never stale, so it has no timeout", "timeout")
        if self.state and self.window > 1 and not self.event:
            raise Mistake("a state may be sent only once: to fill a window, give it `event`", "window")
        for name, bound in self.bounds.items():
            if bound.value:
                raise Mistake("goes with the `bounds` at the top level only", "bounds", name, "value")
        if self.publisher and self.communicator:
            raise Mistake("goes with a topic only", "publisher")
        return self


class RequireConfig(Section):
    """A field that must have a value, or lie in a range, or else the driver is not ready."""

    topic: RosName = Field(description="The topic.")
    type: str = Field(description="Its message type.")
    field: str = Field(description="The path of a field in the message.")
    equals: bool | float | str | None = Field(None, description="The value that the field must have.")
    above: Number | None = Field(None, description="It must be greater than this.")
    below: Number | None = Field(None, description="It must be less than this.")
    timeout: Seconds | None = Field(
        None,
        description="Seconds of silence that are a fault. By default there is no limit until the topic is "
        "seen to stream, and then the largest of 0.5 s, 2 `dt` and 3 of its periods.",
    )
    state: bool = Field(False, description="The topic is sent only when it changes, so silence is no fault.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.type = full_type(self.type, "msg")
        if (self.equals is None) == (self.above is None and self.below is None):
            raise Mistake("needs either equals, or above, below or both")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise Mistake(f"no value is above {self.above:g} and below {self.below:g}", "below")
        if self.state and self.timeout:
            raise Mistake("a state is never stale, so it has no timeout", "timeout")
        return self
