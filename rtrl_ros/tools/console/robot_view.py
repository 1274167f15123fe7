"""What the console knows of one running environment. Plain logic that is handed the messages and the time."""

import math
from collections import deque
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rtrl_ros.core.run_stats import StepStats
from rtrl_ros.record.bag.runs import Run
from rtrl_ros.ros.codec import Malformed, make_decoder
from rtrl_ros.safety.supervisor import State
from rtrl_ros.tools.console.pictures import data_url

SHOWN_VALUES = 48
"""Of the observation, and of the action."""
LOST_S = 1.6
"""An environment reports once a second, whatever it does."""
OLD_S = 0.5
"""Steps and frames are old after this long, unless they come more seldom anyway."""
_WINDOW_S, _POINT_S = 20.0, 0.04
_MOST_EVENTS, _MOST_CHARACTERS = 30, 1000
_PREFIX = "rtrl_ros: "

_serials = count(1)
"""Each point and each frame gets one, so that a page is sent only what it lacks."""


class _Camera:
    def __init__(self, run: Run, name: str) -> None:
        self._decoder = make_decoder(run.config, name)
        self._payload, self._url, self._serial = b"", "", 0
        self._at_s, self._period_s = -math.inf, 0.0

    def receive(self, payload: bytes, now_s: float) -> None:
        self._period_s = now_s - self._at_s if self._serial else 0.0
        self._payload, self._url, self._serial, self._at_s = payload, "", next(_serials), now_s

    def as_plain(self, problem: str, after: int, now_s: float) -> dict[str, str]:
        """With a problem, there is no picture."""
        if not problem and now_s - self._at_s > min(max(OLD_S, 2 * self._period_s), LOST_S):
            problem = f"No picture for {now_s - self._at_s:.1f} s" if self._serial else "No picture yet"
        if problem:
            return {"problem": problem}
        try:
            self._url = self._url or data_url(np.asarray(self._decoder.decode(self._payload)))
        except Malformed as error:
            return {"problem": f"The picture cannot be read: {error}"}
        return {"picture": self._url} if self._serial > after else {}


class RobotView:
    """Its figures cover what came since it was made."""

    def __init__(self, namespace: str, run: Run) -> None:
        self.namespace, self.run = namespace, run
        self.cameras = {name: _Camera(run, name) for name in run.cameras}
        self.status = ""
        self.has_left = False
        self.watched_at_s = -math.inf
        self._heard_at_s = self._stepped_at_s = -math.inf
        self._robot: dict[str, str] = {}
        self._sensors: dict[str, dict[str, str]] = {}
        self._events: deque[tuple[float, str]] = deque(maxlen=_MOST_EVENTS)
        self._points: deque[dict[str, Any]] = deque(maxlen=round(_WINDOW_S / _POINT_S))
        self._step: Any = None
        self._episode, self._is_whole, self._unshown_reward = StepStats(), False, 0.0
        self._steps = self._takeover_steps = self._judged = self._successes = 0

    @property
    def run_folder(self) -> Path | None:
        """Where `rtrl train` would have its run, if that is what records."""
        record = self.run.config.record
        return Path(record.path).parent.parent if record else None

    def on_status(self, text: str, now_s: float) -> None:
        self.status, self._stepped_at_s = text, now_s

    def on_event(self, text: str, now_s: float) -> None:
        self._events.appendleft((now_s, text[:_MOST_CHARACTERS]))

    def on_diagnostics(self, statuses: list[Any], now_s: float) -> None:
        for status in statuses:
            if status.hardware_id != self.namespace or not status.name.startswith(_PREFIX):
                continue
            values = {pair.key: pair.value for pair in status.values}
            values["message"] = status.message[:_MOST_CHARACTERS]
            kind, _, name = status.name.removeprefix(_PREFIX).partition(" ")
            if kind == "robot":
                self._robot, self._heard_at_s = values, now_s
            elif name in self.run.config.sensors:
                self._sensors[name] = values

    def on_step(self, step: Any, now_s: float) -> None:
        if step.run != self.run.id:
            return
        last, self._step, self._stepped_at_s = self._step, step, now_s
        if not last or last.episode != step.episode:
            self._episode, self._is_whole = StepStats(), step.index <= 1
        else:
            self._is_whole &= step.index == last.index + 1
        if step.index:
            self._count(step)
        self._unshown_reward += step.reward
        if step.cause or not self._points or now_s - self._points[-1]["time"] >= _POINT_S:
            self._add_point(step, now_s)

    def _count(self, step: Any) -> None:
        self._episode.add(step.reward, self.run.info_of(step))
        self._steps += 1
        self._takeover_steps += step.takeover
        if step.cause and self._is_whole and self._episode.success is not None:  # unseen, a person may help
            self._judged += 1
            self._successes += self._episode.success

    def _add_point(self, step: Any, now_s: float) -> None:
        point = {
            "serial": next(_serials),
            "time": now_s,
            "begins": not self._points or self._points[-1]["episode"] != step.episode,
            "episode": step.episode,
            "takeover": step.takeover,
            "reward": self._unshown_reward,
            "observation": list(step.observation[:SHOWN_VALUES]),
            "asked": list(step.action[:SHOWN_VALUES]),
            "applied": list(step.applied_action[:SHOWN_VALUES]),
        }
        self._points.append(point)
        self._unshown_reward = 0.0

    def is_lost(self, now_s: float) -> bool:
        return self.has_left or now_s - self._heard_at_s > LOST_S

    def reported_stop_since(self, time_s: float) -> bool:
        return self._heard_at_s >= time_s and self._robot.get("state") == State.EMERGENCY_STOP.value

    def headline(self, now_s: float) -> tuple[str, str, str]:
        """The tone, the state in a few words, and its reason."""
        state, message = self._robot.get("state"), self._robot.get("message", "")
        if self.has_left:
            return "lost", "No connection to the robot", "Its environment has ended."
        if not self._robot:
            return "lost", "No connection to the robot", "Its environment has not reported yet."
        if self.is_lost(now_s):
            return "lost", "No connection to the robot", f"Silent for {now_s - self._heard_at_s:.0f} s."
        if state == State.EMERGENCY_STOP.value:
            return "bad", "Emergency stop", message
        if self._waits_for_person:
            return "warning", "Waiting for you", "Confirm when the robot may move."
        if state == State.FAULT.value:
            return "bad", "Fault", message
        if state == State.CONNECTING.value:
            return "warning", "Waiting for the robot", ""
        if self.status == "resetting":
            return "calm", "Resetting", ""
        if self.status != "running":
            return "calm", "Stopped", self._step.cause[:_MOST_CHARACTERS] if self._step else ""
        if state in (State.SUSPENDED.value, State.OUT_OF_BOUNDS.value):
            return "warning", state.capitalize(), message
        if now_s - self._stepped_at_s > max(OLD_S, 3 * self.run.config.dt):
            return "warning", "No steps", f"None has come for {now_s - self._stepped_at_s:.0f} s."
        if self._step and self._step.takeover:
            return "person", "A person drives", ""
        return "good", "Running", ""

    @property
    def _waits_for_person(self) -> bool:
        return self._robot.get("waits_for_person") == "true"

    def as_plain(self, after: int, now_s: float) -> dict[str, Any]:
        """With the points and pictures that are newer than the `serial` of an earlier answer."""
        self.watched_at_s, is_lost = now_s, self.is_lost(now_s)
        tone, state, reason = self.headline(now_s)

        def problem_of(camera: str) -> str:
            message = self._sensors.get(camera, {}).get("message", "ok")
            return "No connection" if is_lost else "" if message == "ok" else message

        return {
            "namespace": self.namespace,
            "run": self.run.id,
            "serial": next(_serials),
            "instruction": self.run.config.instruction,
            "names": shown_names(self.run),
            "tone": tone,
            "state": state,
            "reason": reason,
            "in_episode": not is_lost and self.status == "running",
            "waits_for_person": not is_lost and self._waits_for_person,
            "step": self._step.index if self._step else 0,
            "return": self._episode.total_reward,
            "successes": self._successes,
            "judged": self._judged,
            "steps": self._steps,
            "takeover_steps": self._takeover_steps,
            "sensors": [[name, values] for name, values in self._sensors.items()],
            "events": [[now_s - at_s, text] for at_s, text in self._events],
            "window_s": _WINDOW_S,
            "points": [point for point in self._points if point["serial"] > after],
            "cameras": [[n, it.as_plain(problem_of(n), after, now_s)] for n, it in self.cameras.items()],
        }


def shown_names(run: Run) -> dict[str, list[str]]:
    return {part: run.names[part][:SHOWN_VALUES] for part in ("observation", "action")}
