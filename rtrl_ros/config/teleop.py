"""What a task file may say of the device with which a person drives the robot and judges episodes."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import Self

from rtrl_ros.config.values import Mistake, Number, RosName, Seconds, Section, full_type, listed

VERDICTS = ("success", "failure", "discard")
"""The causes with which a person ends an episode."""
_JOY = "sensor_msgs/msg/Joy"
_JOY_DEAD_BAND = 0.05


class TeleopControl(Section):
    """A stick or a button, for one number of the action. A plain field stands for `{value: …}`."""

    value: str = Field(description="A field of the message that holds one number.")
    scale: Number = Field(1.0, description="The action is offset + scale × value.")
    offset: Number = Field(0.0, description="The action while the value is 0.")
    toggle: bool = Field(False, description="Each press switches between the action's low and high.")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        if isinstance(data, int | float):
            raise Mistake("needs a field, such as axes[1], or null for a number that stays at rest")
        return {"value": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.toggle and (self.scale, self.offset) != (1.0, 0.0):
            raise Mistake("goes with neither scale nor offset", "toggle")
        return self


class TeleopConfig(Section):
    """A topic on which a gamepad, a keyboard or any other device speaks."""

    topic: RosName = Field("joy", description="A relative name follows `namespace`.")
    type: str = Field(_JOY, description="The message type.")
    action: Annotated[list[TeleopControl | None], BeforeValidator(listed)] = Field(
        [], max_length=3000, description="A control for each number of the action. `null` leaves one at rest."
    )
    enable: str | None = Field(None, description="A button that must be held for the person to drive.")
    dead_band: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="A value up to this size counts as 0. By default 0.05 for a Joy, and otherwise 0."
    )
    timeout: Seconds = Field(0.25, description="For how long a message stands, if no other follows.")
    success: str | None = Field(None, description="A button that ends the episode as a success.")
    failure: str | None = Field(None, description="A button that ends it as a failure.")
    discard: str | None = Field(None, description="A button that ends it, and leaves it out of learning.")

    @property
    def controls(self) -> dict[int, TeleopControl]:
        """By index in the action."""
        return {index: control for index, control in enumerate(self.action) if control}

    @property
    def buttons(self) -> dict[str, str]:
        """The field of each of `enable` and the verdicts that has one."""
        return {key: field for key in ("enable", *VERDICTS) if (field := getattr(self, key)) is not None}

    @property
    def ignored_size(self) -> float:
        return _JOY_DEAD_BAND * (self.type == _JOY) if self.dead_band is None else self.dead_band

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.type = full_type(self.type, "msg")
        if not self.controls and self.enable:
            raise Mistake("goes with an action only", "enable")
        if not (self.controls or self.buttons):
            raise Mistake("needs an action, or a button for success, failure or discard")
        uses = {control.value: "action" for control in self.controls.values()}
        for key, field in self.buttons.items():
            if (first := uses.setdefault(field, key)) != key and {first, key} != {"action", "enable"}:
                raise Mistake(f"`{first}` uses {field} too", key)
        return self
