"""Where a task disagrees with what a policy's file says of itself."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from rtrl_ros.core.task import Task
from rtrl_ros.policies.onnx.metadata import KNOWN_TERMS, Metadata, Term
from rtrl_ros.policies.onnx.numbers import Number, action_numbers, observed_numbers

_ROUNDING = 1e-3  # mjlab writes three decimals


def misfits(metadata: Metadata, task: Task | None, dt: float | None) -> tuple[list[str], list[str]]:
    """A sentence for each disagreement, and the names of what could not be compared."""
    check = _Check()
    if metadata.dt and dt:
        check.done.add("dt")
        if not math.isclose(metadata.dt, dt, rel_tol=0.01):
            check.problems.append(f"dt is {dt:g}, but the policy's is {metadata.dt:g}")
    if task and metadata.numbers:
        check.own("observation", observed_numbers(task), metadata.numbers.observation)
        check.own("action", action_numbers(task), metadata.numbers.action)
        check.done |= set(_SUBJECTS)
    elif task:
        check.action(action_numbers(task), metadata)
        for term, numbers, others in _spans(metadata.terms, observed_numbers(task)):
            check.term(term, numbers, others, metadata)
    return check.problems, [name for key, name in _SUBJECTS.items() if key not in check.done]


_SUBJECTS = {
    "joint": "the joints' order",
    "scale": "the action's scale",
    "offset": "the default pose",
    "layout": "the observation's layout",
    "dt": "dt",
}


class _Check:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.done: set[str] = set()

    def own(self, what: str, numbers: list[Number], made_for: Sequence[tuple]) -> None:
        """A sensor, a signal or a term may have been renamed, but not moved."""
        wanted = [Number(*it) for it in made_for]
        names, wanted_names = {it.name for it in numbers}, {it.name for it in wanted}
        for index, (number, want) in enumerate(zip(numbers, wanted, strict=False)):
            is_moved = number.name in wanted_names or want.name in names
            if number.name != want.name and (is_moved or _tail(number.name) != _tail(want.name)):
                self.problems.append(f"{what}[{index}] is {number.name}, but the policy's is {want.name}")
                return
        for key in ("offset", "scale"):
            self._compare(what, key, numbers, [getattr(it, key) for it in wanted], 0.0)

    def action(self, numbers: list[Number], metadata: Metadata) -> None:
        joints, pose = metadata.joints, metadata.default_pose
        if len(joints) > len(numbers):  # some have no motor
            driven = {plain_joint(it.joint) for it in numbers}
            kept = [index for index, joint in enumerate(joints) if plain_joint(joint) in driven]
            kept = kept if all(driven) else []
            joints, pose = [joints[i] for i in kept], [pose[i] for i in kept if pose]
        if self._has_joints("the action", numbers, joints):
            scales = list(islice(cycle(metadata.action_scale), len(numbers)))
            for key, wanted in (("offset", pose), ("scale", scales)):
                if self._compare("the action", key, numbers, wanted):
                    self.done.add(key)
        if joints and all(it.joint for it in numbers):
            self.done.add("joint")

    def term(self, term: Term, numbers: list[Number], other_kinds: set[str], metadata: Metadata) -> None:
        what = f"the observation's {term.name}"
        for number in numbers:
            is_other = number.kind in KNOWN_TERMS or term.name in other_kinds
            if term.name in KNOWN_TERMS and number.kind != term.name and is_other:
                order = ", ".join(it.name for it in metadata.terms)
                problem = f"the observation has {number.name} where the policy takes {term.name}"
                if "misplaced" not in self.done:  # the others follow from the first
                    self.problems.append(f"{problem}. Its order is {order}")
                self.done.add("misplaced")
                return
            if number.kind == term.name:
                self.done.add("layout")
        if any(number.kind == "signal" for number in numbers):  # it may do the offset and the scale itself
            return
        if term.name in ("joint_pos", "joint_vel"):
            if not self._has_joints(what, numbers, metadata.joints * term.history):
                return
            if term.name == "joint_pos":
                self._compare(what, "offset", numbers, metadata.default_pose * term.history)
        self._compare(what, "scale", numbers, list(islice(cycle(term.scale), len(numbers))))

    def _has_joints(self, what: str, numbers: list[Number], wanted: list[str]) -> bool:
        joints = [number.joint for number in numbers]
        if wanted and all(joints) and list(map(plain_joint, joints)) != list(map(plain_joint, wanted)):
            self.problems.append(
                f"{what} has the joints {', '.join(joints)}, but the policy's are, in this order, "
                + ", ".join(wanted)
            )
            return False
        return True

    def _compare(
        self,
        what: str,
        key: str,
        numbers: list[Number],
        wanted: Sequence[float | None],
        slack: float = _ROUNDING,
    ) -> bool:
        """Returns whether both sides know all of them."""
        pairs = [(it.name, getattr(it, key), want) for it, want in zip(numbers, wanted, strict=False)]
        known = [(name, have, want) for name, have, want in pairs if have is not None and want is not None]
        if wrong := [it for it in known if not math.isclose(*it[1:], rel_tol=1e-6, abs_tol=slack)]:
            (name, have, want), more = wrong[0], f" ({len(wrong) - 1} more differ)" if wrong[1:] else ""
            self.problems.append(
                f"in {what}, {name} has the {key} {have:g}, but the policy's is {want:g}{more}"
            )
        return len(known) == len(numbers)


def _spans(terms: list[Term], numbers: list[Number]) -> Iterator[tuple[Term, list[Number], set[str]]]:
    """The terms whose place is known, from either end, each with its numbers and the kinds of the others."""
    terms, start, stop = list(terms), 0, len(numbers)
    while terms and (size := terms[0].size or terms[-1].size):
        if terms[0].size:
            term, first, start = terms.pop(0), start, start + size
        else:
            term, first, stop = terms.pop(), stop - size, stop - size
        others = numbers[:first] + numbers[first + size :]
        # A commanded velocity looks like a measured one.
        kinds = {it.kind for it in others} - {"base_lin_vel", "base_ang_vel"}
        yield term, numbers[first : first + size], kinds


def plain_joint(joint: str) -> str:
    """Simulators and drivers differ in a prefix for the robot, and in the ending `_joint`."""
    return joint.rpartition("/")[2].removesuffix("_joint")


def _tail(name: str) -> str:
    return re.sub(r"^[^.\[@]*", "", name)
