"""A stop is owed until the robot has acknowledged it. All times here are on the wall clock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from rtrl_ros.core.clock import NEVER, ns
from rtrl_ros.safety.actuator import Actuator

LONGEST_DEBT_S = 60
"""How long a stop is still offered after the agent has gone."""

_REPEATS, _REPEAT_NS, _RETRY_NS = 3, ns(0.015), ns(0.1)
_LATE_NS = ns(1.0)
# A driver that leaves this soon has shut down. Later it may be its lease, which a profile can make short.
_GOODBYE_NS = ns(0.25)


class Receipts(Protocol):
    """What an output knows of the arrival of its commands."""

    @property
    def confirms_promptly(self) -> bool:
        """Receipts have kept up with the commands, so a lack of them means that the way is cut."""

    def is_matched(self) -> bool:
        """Whether a driver is at the far end, as far as is known."""

    def heard_ns(self) -> int | None:
        """What was sent before this time has arrived. None if that cannot be known."""


@dataclass
class _Debt:
    since_ns: int = NEVER
    due_ns: int = 0
    sends: int = 0
    repeats_left: int = _REPEATS
    offered_ns: int = NEVER
    """When the stop was first sent to the driver that is matched now."""
    sample_count: int = -1
    driver_has_left: bool = True
    was_told: bool = False


class OwedStops:
    """Repeats each stop three times, and then until it has arrived. After that the topic is left free.

    Where nothing acknowledges a stop, a repeat counts only if the robot has sent a sample since the last,
    and the stop stays owed for as long as the robot `goes_on`.
    `renew` sends an actuator's stop anew: by then a held position may be out of date.
    """

    def __init__(
        self,
        receipts: Mapping[str, Receipts],
        renew: Callable[[Actuator], object],
        sample_count: Callable[[], int],
        tell: Callable[[str], None],
        goes_on: Callable[[Actuator], bool] = lambda actuator: False,
    ) -> None:
        self._receipts, self._renew, self._sample_count, self._tell = receipts, renew, sample_count, tell
        self._goes_on = goes_on
        self._debts: dict[Actuator, _Debt] = {}
        self.due_ns = NEVER

    def owe(self, actuator: Actuator) -> None:
        """Its stop has just been sent."""
        debt = self._debts.setdefault(actuator, _Debt())
        debt.due_ns, debt.sends, debt.repeats_left, debt.offered_ns = 0, 0, _REPEATS, NEVER
        self.due_ns = 0

    def __contains__(self, actuator: Actuator) -> bool:
        return actuator in self._debts

    def is_pressing(self) -> bool:
        """Whether a stop is owed to a driver that may still be running."""
        return any(not debt.driver_has_left or not debt.sends for debt in self._debts.values())

    def problems(self) -> list[str]:
        return [f"the stop of {actuator.label} has not been acknowledged" for actuator in self._debts]

    def run(self, wall_ns: int) -> None:
        for actuator, debt in list(self._debts.items()):
            if actuator.moving or (wall_ns >= debt.due_ns and self._offer(actuator, debt, wall_ns)):
                del self._debts[actuator]
                if debt.was_told and not actuator.moving:
                    self._tell(f"the stop of {actuator.label} has now arrived")
        self.due_ns = min((debt.due_ns for debt in self._debts.values()), default=NEVER)

    def _offer(self, actuator: Actuator, debt: _Debt, wall_ns: int) -> bool:
        """Returns whether the debt is settled."""
        debt.since_ns = min(debt.since_ns, wall_ns)
        age_ns, is_settled = wall_ns - debt.since_ns, False
        if self._receipts[actuator.name].is_matched():
            is_settled = self._has_arrived(actuator, debt)
            if debt.sends > _REPEATS:
                self._renew(actuator)
            elif debt.sends:
                actuator.output.send_stop(actuator.sent)
            if debt.sends or not age_ns:
                debt.offered_ns, debt.driver_has_left = min(debt.offered_ns, wall_ns), False
        elif debt.offered_ns != NEVER:  # a driver that is matched anew has been sent nothing
            debt.offered_ns, debt.driver_has_left = NEVER, age_ns < _GOODBYE_NS
        debt.sends += 1
        debt.due_ns = wall_ns + (_REPEAT_NS if debt.sends <= _REPEATS else _RETRY_NS)
        if age_ns >= _LATE_NS and not (is_settled or debt.was_told or debt.driver_has_left):
            debt.was_told = True
            self._tell(
                f"the stop of {actuator.label} has not been acknowledged, so THE ROBOT MAY STILL BE MOVING. "
                f"It is sent again until it arrives, and for up to {LONGEST_DEBT_S} s after the agent's end"
            )
        return is_settled

    def _has_arrived(self, actuator: Actuator, debt: _Debt) -> bool:
        if debt.offered_ns == NEVER:
            return False
        if (heard_ns := self._receipts[actuator.name].heard_ns()) is not None:
            if heard_ns < debt.offered_ns or debt.sends <= 2 * _REPEATS:
                return heard_ns >= debt.offered_ns and debt.sends >= _REPEATS
            debt.repeats_left -= 1  # a late receipt may only show that a lossy way is open again
            return debt.repeats_left <= 0
        sample_count = self._sample_count()
        debt.repeats_left -= sample_count != debt.sample_count
        debt.sample_count = sample_count
        return debt.repeats_left <= 0 and not self._goes_on(actuator)
