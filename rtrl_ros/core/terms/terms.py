"""All the terms of one task file."""

from functools import cached_property

from rtrl_ros.core.layout import actuator_columns
from rtrl_ros.core.terms.action import Action
from rtrl_ros.core.terms.back_off import BackOff
from rtrl_ros.core.terms.ends import Ends
from rtrl_ros.core.terms.equivalents import Equivalents
from rtrl_ros.core.terms.homing import Homing
from rtrl_ros.core.terms.observation import Observation
from rtrl_ros.core.terms.reward import Reward, compile_reward
from rtrl_ros.core.terms.scope import Scope


class Terms:
    """Each is made when first used, since the size of `last_action` may be up to the Task's `__init__`."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @cached_property
    def action(self) -> Action | None:
        return Action(self.scope) if self.scope.config.action else None

    @cached_property
    def observation(self) -> Observation:
        return Observation(self.scope)

    @cached_property
    def reward(self) -> Reward:
        return compile_reward(self.scope)

    @cached_property
    def ends(self) -> Ends | None:
        return Ends(self.scope) if self.scope.config.ends else None

    @cached_property
    def resets(self) -> list[BackOff | Homing]:
        """The policies that drive the robot before an episode, in order."""
        scope, spec = self.scope, self.scope.config.reset
        return [
            *([BackOff(scope, spec.back_off, self.action)] if spec.back_off else []),
            *([Homing(scope)] if spec.stages else []),
        ]

    @cached_property
    def endless_columns(self) -> list[tuple[int, float, float]]:
        """Of all actuators' values, those that may pass their limits by whole turns, with those limits."""
        config = self.scope.config
        return [
            (columns.start + index, config.actuators[name].low[index], config.actuators[name].high[index])
            for name, columns in actuator_columns(config).items()
            for index in Equivalents(self.scope, name).endless
        ]

    def check(self) -> None:
        """Raises `ConfigError` for whatever does not fit."""
        _ = self.action
        self.scope.check_signals()
        _ = self.observation, self.reward, self.ends, self.resets
