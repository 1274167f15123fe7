"""Points, x y z w quaternions, and poses of seven numbers.

For so few numbers, plain arithmetic is several times quicker than numpy. Down to `compose`, each number may
also be an array, with one entry for each of many samples.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Vector = Sequence[Any]
IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def short_way(angle: Any) -> Any:
    """The same angle, between −π and π."""
    return (angle + math.pi) % math.tau - math.pi


def unit(quaternion: Vector) -> Vector:
    """All zeros, which ROS nodes send for "not set", become no rotation."""
    x, y, z, w = quaternion
    length = (x * x + y * y + z * z + w * w) ** 0.5
    is_unset = length == 0
    length = length + is_unset
    return x / length, y / length, z / length, w / length + is_unset


def inverse(quaternion: Vector) -> Vector:
    x, y, z, w = quaternion
    return -x, -y, -z, w


def multiply(first: Vector, second: Vector) -> Vector:
    ax, ay, az, aw = first
    bx, by, bz, bw = second
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def rotate(quaternion: Vector, point: Vector) -> Vector:
    x, y, z, w = quaternion
    px, py, pz = point
    tx, ty, tz = 2 * (y * pz - z * py), 2 * (z * px - x * pz), 2 * (x * py - y * px)
    return px + w * tx + y * tz - z * ty, py + w * ty + z * tx - x * tz, pz + w * tz + x * ty - y * tx


def compose(frame: Vector, pose: Vector) -> Vector:
    """`pose`, which is given in `frame`, in the frame's own parent."""
    x, y, z = rotate(frame[3:], pose[:3])
    return frame[0] + x, frame[1] + y, frame[2] + z, *multiply(frame[3:], pose[3:])


def from_rotation_vector(vector: Vector) -> Vector:
    x, y, z = vector
    angle = math.hypot(x, y, z)
    factor = math.sin(angle / 2) / angle if angle else 0.5
    return x * factor, y * factor, z * factor, math.cos(angle / 2)


def from_rpy(roll: float, pitch: float, yaw: float) -> Vector:
    about_x, about_y, about_z = map(from_rotation_vector, ((roll, 0, 0), (0, pitch, 0), (0, 0, yaw)))
    return multiply(about_z, multiply(about_y, about_x))


def displaced(pose: Vector, by: Vector) -> Vector:
    """`by` is a shift and a rotation vector, both along the axes of the pose's parent."""
    turn = from_rotation_vector(by[3:])
    return pose[0] + by[0], pose[1] + by[1], pose[2] + by[2], *multiply(turn, pose[3:])


def displacement(start: Vector, end: Vector) -> list[float]:
    """The inverse of `displaced`, the short way round."""
    x, y, z, w = multiply(end[3:], inverse(start[3:]))
    sine = math.hypot(x, y, z)
    factor = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w) if sine else 0.0
    return [end[0] - start[0], end[1] - start[1], end[2] - start[2], x * factor, y * factor, z * factor]


def shrunk(vector: np.ndarray, most: np.ndarray) -> np.ndarray:
    """In the same direction, with no entry larger than its `most`."""
    pairs = zip(vector.tolist(), most.tolist(), strict=True)
    shares = [max(limit, 0.0) / abs(value) for value, limit in pairs if abs(value) > max(limit, 1e-9)]
    return vector * min(shares) if shares else vector
