"""A person's device. The communicators write its state to shared memory, and the loop reads it."""

from collections.abc import Sequence

import numpy as np

from rtrl_ros.config import TaskConfig
from rtrl_ros.config.teleop import TeleopConfig
from rtrl_ros.core.clock import ns
from rtrl_ros.ipc.buffer import SharedBuffer

_PRESSED = 0.5
_STALE_PRESS_NS = ns(1.0)  # beyond a step. One from a pause must not move the robot when it goes on


def make_state(spec: TeleopConfig, fd: int | None = None) -> SharedBuffer:
    """A row says whether the device is enabled, and then has four numbers for each control.

    They are its value, its last value other than 0, how often it has left 0 (a press), and when it last did.
    """
    return SharedBuffer(1 + 4 * len(spec.controls), float, 8, fd=fd)


class TeleopWriter:
    """Sees every message, so no press is lost between two steps."""

    def __init__(self, spec: TeleopConfig, state: SharedBuffer) -> None:
        self._state, self._buttons = state, list(spec.buttons)
        self._dead_bands = [_PRESSED if it.toggle else spec.ignored_size for it in spec.controls.values()]
        self._dead_bands += [_PRESSED] * len(self._buttons)
        self._timeout_ns, self._size = ns(spec.timeout), len(spec.controls)
        self._before: list[float] = [0.0] * len(self._dead_bands)
        self._before_ns, self._tells_releases = 0, False
        # The counts go on from those of a process that was lost.
        row = state.read()[0][0, 1:] if state.count else np.zeros(4 * self._size)
        columns: list[list[float]] = row.reshape(4, self._size).tolist()
        _, self._last, self._presses, self._pressed_ns = columns

    def receive(self, fields: Sequence[float], now_ns: int) -> str:
        """`fields` are the controls', then the buttons'. Returns the verdict whose button has gone down."""
        values = [it if abs(it) > band else 0.0 for it, band in zip(fields, self._dead_bands, strict=True)]
        self._tells_releases |= not any(values)
        if not self._tells_releases and now_ns - self._before_ns > self._timeout_ns:
            self._before = [0.0] * len(values)  # with one message a key press, silence is the release
        went_down = [bool(now and not before) for now, before in zip(values, self._before, strict=True)]
        self._before, self._before_ns = values, now_ns

        is_enabled = "enable" not in self._buttons or bool(values[self._size])
        controls = values[: self._size] if is_enabled else [0.0] * self._size
        for index, value in enumerate(controls):
            if value:
                self._last[index] = value
                if went_down[index]:
                    self._presses[index], self._pressed_ns[index] = self._presses[index] + 1, now_ns
        self._state.write(
            (float(is_enabled), *controls, *self._last, *self._presses, *self._pressed_ns), now_ns
        )
        pressed = [key for key, down in zip(self._buttons, went_down[self._size :], strict=True) if down]
        return pressed[-1] if pressed and pressed[-1] != "enable" else ""


class TeleopReader:
    """What the person has done since the last step."""

    def __init__(self, config: TaskConfig, state: SharedBuffer) -> None:
        assert config.teleop
        self._state, self._needs_enable = state, config.teleop.enable is not None
        self._timeout_ns, self._dt_ns = ns(config.teleop.timeout), ns(config.dt)
        self._is_toggle = np.array([control.toggle for control in config.teleop.controls.values()], bool)
        self._seen, self._presses = 0, np.zeros(len(self._is_toggle))

    @property
    def has_spoken(self) -> bool:
        return bool(self._state.count)

    def read(self, now_ns: int, consume: bool = True) -> np.ndarray | None:
        """Each control's value, or for a toggle how often it was pressed. None unless the person drives."""
        if not self._state.count:
            return None
        (row,), (time_ns,), (index,) = self._state.read()
        is_enabled, (values, last, presses, pressed_ns) = row[0], row[1:].reshape(4, -1)
        is_recent = (values != 0) | (now_ns - pressed_ns < self._dt_ns + _STALE_PRESS_NS)
        new_presses, is_new = (presses - self._presses) * is_recent, index >= self._seen
        if consume:
            self._seen, self._presses = index + 1, presses
        # A step may last longer than the time-out, and must still hear a message that came during it.
        if now_ns - time_ns > self._timeout_ns + is_new * self._dt_ns:
            return None
        if is_enabled:
            values = np.where((values == 0) & (new_presses > 0), last, values)
        controls = np.where(self._is_toggle, new_presses, values)
        return controls if (is_enabled and self._needs_enable) or values.any() or controls.any() else None
