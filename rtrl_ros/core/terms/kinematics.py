"""The pose and the Jacobian of the chain from a URDF's root to one link."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rtrl_ros.config.urdf import Joint, Urdf
from rtrl_ros.core.terms.geometry import IDENTITY, Vector, compose, from_rpy, multiply, rotate
from rtrl_ros.errors import ConfigError


class Chain:
    """Positions are those of `joints`, in that order."""

    def __init__(self, urdf: Urdf, link: str) -> None:
        self.joints: list[Joint] = []
        self.reach_m = 0.0
        self._segments: list[tuple[Joint, int, Vector, Vector, Vector]] = []
        origin: Vector = IDENTITY
        for joint in urdf.path_to(link):
            origin = compose(origin, (*joint.xyz, *from_rpy(*joint.rpy)))
            self.reach_m += math.hypot(*joint.xyz) if self._segments else 0.0
            if joint.kind == "fixed":
                continue
            if joint.kind in ("floating", "planar") or joint.leader not in urdf.joints:
                raise ConfigError(f"joint '{joint.name}' is floating or planar, or mimics an unknown joint")
            if (leader := urdf.joints[joint.leader]) not in self.joints:
                self.joints.append(leader)
            # Turned by q about its axis, the joint's orientation is cos(q/2) × origin + sin(q/2) × half_turn.
            half_turn = multiply(origin[3:], (*joint.axis, 0.0))
            self._segments.append((joint, self.joints.index(leader), origin[:3], origin[3:], half_turn))
            origin = IDENTITY
        self._tip = origin
        self.reach_m = max(self.reach_m, 0.1)
        # The same pose is asked for as a command's end, for its label, and as the next one's start.
        self._cached_frames = lru_cache(maxsize=8)(self._frames)

    def pose(self, positions: Sequence[float]) -> Vector:
        return self._cached_frames(tuple(positions))[-1]

    def poses(self, positions: np.ndarray) -> np.ndarray:
        """For many samples, one in each column."""
        return np.array(np.broadcast_arrays(*self._frames(positions, np)[-1]))

    def _frames(self, positions: Any, library: Any = math) -> list[Vector]:
        """The pose after each moving joint, and then the link's."""
        frames = []
        x = y = z = 0.0
        orientation: Vector = IDENTITY[3:]
        for joint, index, shift, (ax, ay, az, aw), (bx, by, bz, bw) in self._segments:
            position = positions[index] * joint.multiplier + joint.offset
            if any(shift):
                dx, dy, dz = rotate(orientation, shift)
                x, y, z = x + dx, y + dy, z + dz
            if joint.kind == "prismatic":
                orientation = multiply(orientation, (ax, ay, az, aw))
                dx, dy, dz = rotate(orientation, joint.axis)
                x, y, z = x + dx * position, y + dy * position, z + dz * position
            else:
                c, s = library.cos(position / 2), library.sin(position / 2)
                turn = c * ax + s * bx, c * ay + s * by, c * az + s * bz, c * aw + s * bw
                orientation = multiply(orientation, turn)
            frames.append((x, y, z, *orientation))
        return [*frames, compose((x, y, z, *orientation), self._tip)]

    def jacobian(self, positions: Sequence[float]) -> np.ndarray:
        """6 × joints: the link's linear and angular velocity, along the root's axes, for each joint's."""
        *frames, tip = self._cached_frames(tuple(positions))
        columns = np.zeros((len(self.joints), 6))
        for (joint, index, *_), frame in zip(self._segments, frames, strict=True):
            ax, ay, az = rotate(frame[3:], joint.axis)
            if joint.kind == "prismatic":
                column = ax, ay, az, 0.0, 0.0, 0.0
            else:
                x, y, z = tip[0] - frame[0], tip[1] - frame[1], tip[2] - frame[2]
                column = ay * z - az * y, az * x - ax * z, ax * y - ay * x, ax, ay, az
            columns[index] += column if joint.leader == joint.name else np.multiply(column, joint.multiplier)
        return columns.T
