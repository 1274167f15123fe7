"""What the page asks of running robots: their state, and a person's orders."""

import asyncio
import time
from typing import Any

from rtrl_ros.safety.latch import Latches
from rtrl_ros.tools.console.listener import ORDERS, Listener
from rtrl_ros.tools.console.robot_view import RobotView

_ANSWER_S, _STOP_RETRY_S, _STOP_TRIES = 2.0, 0.5, 6
_OLDEST_ORDER_S = 2.0


class Live:
    def __init__(self, listener: Listener) -> None:
        self._listener, self._latches = listener, Latches(listener.domain_id)

    def view(self, namespace: str) -> RobotView | None:
        """That one, or else the newest."""
        views = self._listener.views
        return views.get(namespace) or next(reversed(views.values()), None)

    def state(self, namespace: str, run: str, after: int) -> dict[str, Any]:
        """The page has had everything of `run` up to the serial `after`."""
        now_s, listener, view = time.monotonic(), self._listener, self.view(namespace)
        return {
            "time": now_s,
            "where": f"below {listener.scope} in domain {listener.domain_id}",
            "is_latched": bool(self._latches.covering([listener.scope])),
            "robots": [[name, it.headline(now_s)[1]] for name, it in listener.views.items()],
            "robot": view and view.as_plain(after if view.run.id == run else 0, now_s),
        }

    async def order(self, order: str, namespace: str, seen_s: float) -> tuple[bool, str]:
        """`seen_s` is the `time` of the state that the person saw. Returns whether it was done, and how."""
        if order not in ORDERS:
            raise ValueError(f"the console knows only the orders {', '.join(ORDERS)}")
        if order == "emergency_stop":
            return await self._stop()
        if not 0 <= time.monotonic() - seen_s <= _OLDEST_ORDER_S:  # it was meant for another moment
            return False, "That was too long on its way, and was not passed on."
        answer = await self._listener.call(namespace, order, _ANSWER_S)
        return answer or (False, f"The environment in {namespace} did not answer.")

    async def _stop(self) -> tuple[bool, str]:
        """As `rtrl stop`: first this host's latch, which needs no answer, and then every environment."""
        scope, problems = self._listener.scope, []
        try:
            self._latches.engage([scope])
        except OSError as error:
            problems.append(f"The stop could NOT be latched on this host: {error}.")
        namespaces = self._listener.namespaces
        answers = await asyncio.gather(*map(self._stop_one, namespaces))
        if silent := [name for name, answered in zip(namespaces, answers, strict=True) if not answered]:
            problems.append(f"NO answer from {', '.join(silent)}: use the robot's own emergency stop.")
        if problems:
            return False, " ".join(problems)
        if not namespaces:
            return True, "Latched on this host. No environment was found, so no other host was told."
        return True, f"Latched on this host, and by {', '.join(namespaces)}."

    async def _stop_one(self, namespace: str) -> bool:
        pressed_s, view = time.monotonic(), self._listener.views.get(namespace)
        for _ in range(_STOP_TRIES):
            if answer := await self._listener.call(namespace, "emergency_stop", _STOP_RETRY_S):
                return answer[0]
            if view and view.reported_stop_since(pressed_s):  # it obeyed the latch, and may have ended
                return True
        return False
