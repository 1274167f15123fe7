"""What a task file may say of signals, the observation, the action, ends and the reward."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from typing_extensions import Self

from rtrl_ros.config.values import (
    Code,
    Mistake,
    Names,
    Number,
    Numbers,
    Seconds,
    Section,
    Settings,
    check_range,
)
from rtrl_ros.errors import did_you_mean

AXES = ("x", "y", "z", "roll", "pitch", "yaw")


def _operand(value: Any) -> Any:
    # The branch is chosen here, as a union's own error would list them all.
    return value if isinstance(value, str) else TypeAdapter(Numbers).validate_python(value)


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Operand = Annotated[str | list[float], BeforeValidator(_operand)]
"""A value, or constant numbers."""
Pair = Annotated[list[Operand], Field(min_length=2, max_length=2)]


class Term(Section):
    """A part of the task that may be a class of the user's. `module:Class` stands for `{class: …}`."""

    code: Code | None = Field(None, alias="class", description="Your own class, as `module:Class`.")
    options: Settings = Field({}, description="Keywords for that class.")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"class": data} if isinstance(data, str) and ":" in data else data

    def _goes_with(self, kind: str, *keys: str, required: bool = False) -> None:
        fields, has_kind = type(self).model_fields, getattr(self, kind) is not None
        for key in keys:
            is_given = getattr(self, key) != fields[key].default
            if is_given and not has_kind:
                raise Mistake(f"goes with {self._key(kind)} only", self._key(key))
            if required and has_kind and not is_given:
                raise Mistake(f"{self._key(kind)} needs this key too", self._key(key))


class Range(Section):
    """The least and the greatest of each number."""

    low: Numbers = Field(description="The least of each number.")
    high: Numbers = Field(description="The greatest of each number.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = max(len(self.low), len(self.high))
        self.low, self.high = (side * size if len(side) == 1 else side for side in (self.low, self.high))
        check_range(self.low, self.high)
        return self


class SignalConfig(Term):
    """Numbers that are computed from other values."""

    link: str | None = Field(
        None, min_length=1, description="The pose of this link of the URDF, relative to the URDF's root."
    )
    joints: str | None = Field(
        None, description="With `link`: the value that holds the joint positions, such as `arm.position`."
    )
    of: Operand | None = Field(None, description="This point or pose, as seen from `in`.")
    frame: Operand | None = Field(None, alias="in", description="With `of`: a pose.")
    difference: Pair | None = Field(None, description="`[a, b]`: a − b. Continuous joints go the short way.")
    norm: str | None = Field(None, description="The Euclidean length of a value.")
    min: str | None = Field(None, description="The least number of a value.")
    gravity: str | None = Field(None, description="The unit vector down, as seen from this orientation.")
    angle: Pair | None = Field(None, description="`[a, b]`: the angle between two orientations, 0 to π.")
    random: Range | None = Field(None, description="`{low:, high:}`: drawn at each reset, from its seed.")
    detector: str | None = Field(
        None,
        min_length=1,
        description="The probability of success, from [the detector](cameras.md) in this folder.",
    )
    inputs: Annotated[list[Operand], BeforeValidator(_one_or_more)] = Field(
        [], description="With `class`: the values that it is given."
    )

    @property
    def kind(self) -> str:
        return self._one_of(
            "link", "of", "difference", "norm", "min", "gravity", "angle", "random", "detector", "code"
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        _ = self.kind
        self._goes_with("link", "joints", required=True)
        self._goes_with("of", "frame", required=True)
        self._goes_with("code", "inputs", "options")
        return self


class ObservationTerm(Section):
    """A part of the observation: (value − offset) × scale. A plain value stands for `{value: …}`."""

    value: str = Field(description="What is observed.")
    offset: Numbers = Field([0.0], description="Subtracted first. One number for all, or one each.")
    scale: Numbers = Field([1.0], description="Multiplies the result. Likewise.")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, str) else data


class ActionConfig(Term):
    """A part of the action, and the actuator that it commands."""

    actuator: str = Field(description="The actuator that it commands.")
    joints: Names = Field(
        [], description="Command only these joints of the actuator. By default, all that no other term has."
    )
    offset: Numbers = Field([0.0], description="The command is offset + scale × action.")
    scale: Numbers = Field([1.0], description="One number for all, or one each, as for `offset`.")
    cartesian: str | None = Field(
        None, min_length=1, description="The pose to move in steps, usually a `link` signal."
    )
    step: dict[str, Annotated[Number, Field(gt=0)]] = Field(
        {},
        description="How far an action of 1 moves the tool: metres for x, y and z, and radians for roll, "
        "pitch and yaw.",
    )
    box: Range | None = Field(None, description="`{low:, high:}`: where the target's x, y and z must stay.")
    command: Literal["position", "velocity", "pose", "twist"] | None = Field(
        None,
        description="The kind of command that the actuator takes. By default it follows from its type, "
        "fields and stop, as [below](#cartesian-actions).",
    )
    lead: Annotated[Number, Field(ge=1)] | None = Field(
        None,
        description="How many steps the target may be ahead of the tool. By default 3, or the steps in 0.3 "
        "s if those are more.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._goes_with("cartesian", "step", required=True)
        self._goes_with("cartesian", "box", "command", "lead")
        self._goes_with("code", "options")
        if self.cartesian and self.code:
            raise Mistake("needs either cartesian or class", "class")
        for key in ("offset", "scale"):
            if (self.cartesian or self.code) and getattr(self, key) != ActionConfig.model_fields[key].default:
                raise Mistake("goes with neither cartesian nor class", key)
        if not all(self.scale):
            raise Mistake("must not be 0. To leave a joint out, name the others in `joints`", "scale")
        for axis in self.step:
            if axis not in AXES:
                raise Mistake("unknown axis." + did_you_mean(axis, AXES), "step", axis)
        if self.box and len(self.box.low) != 3:
            raise Mistake(f"needs x, y and z, not {len(self.box.low)} values", "box", "low")
        return self


class EndConfig(Term):
    """A condition that ends the episode."""

    value: str = Field(description="What is watched, in every sample.")
    above: Numbers | None = Field(
        None, description="It fires if any number is above. One limit, or one each."
    )
    below: Numbers | None = Field(None, description="It fires if any number is below. Likewise.")
    duration: Seconds | Literal[0] = Field(
        0, alias="for", description="Seconds that this must last, unbroken."
    )
    success: bool = Field(False, description="The episode has succeeded.")
    reward: Number = Field(0.0, description="Added to the last step's reward.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._goes_with("code", "options")
        if (self.above is None and self.below is None) == (self.code is None):
            raise Mistake("needs above, below or both, or else a class")
        return self


class BackOffConfig(Section):
    """How the reset frees a robot from what it touches."""

    value: str = Field(description="What tells whether the robot must back off.")
    above: Numbers | None = Field(None, description="It must if any number is above. One limit, or one each.")
    below: Numbers | None = Field(None, description="It must if any number is below. Likewise.")
    action: Numbers = Field(description="The action to take, in the task file's own terms.")
    duration: Seconds = Field(alias="for", description="For how many seconds.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.above is None and self.below is None:
            raise Mistake("needs above, below or both")
        return self


class RewardTerm(Section):
    """One term of the reward, which is their weighted sum."""

    distance: str | None = Field(None, description="The Euclidean distance of a value from `to`.")
    to: Numbers = Field([0.0], description="The target of `distance`: one number for all, or one for each.")
    value: str | None = Field(None, description="The sum of a value's numbers.")
    square: str | None = Field(None, description="The sum of their squares.")
    progress: str | None = Field(
        None,
        description="By how much a value of one number, such as a distance, has fallen since the last step.",
    )
    effort: str | None = Field(None, description="The sum of the squares of what an actuator was sent.")
    constant: Number | None = Field(None, description="The same at every step.")
    weight: Number = Field(1.0, description="What the term is multiplied by.")

    @property
    def kind(self) -> str:
        return self._one_of("distance", "value", "square", "progress", "effort", "constant")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind != "distance" and self.to != [0.0]:
            raise Mistake("goes with distance only", "to")
        return self
