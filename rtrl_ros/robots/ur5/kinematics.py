"""Where the UR5's fingertip is, in base_link, from its published Denavit-Hartenberg lengths."""

from collections.abc import Sequence
from math import cos, sin

import numpy as np

from rtrl_ros.core.layout import Sample

D1, A2, A3, D4, D5, D6 = 0.089159, 0.425, 0.39225, 0.10915, 0.09465, 0.0823


def fingertip(angles: Sequence[float]) -> tuple[float, float, float]:
    pan, lift, elbow, wrist_1, wrist_2, _ = angles
    forearm, hand = lift + elbow, lift + elbow + wrist_1
    out = A2 * cos(lift) + A3 * cos(forearm) - D5 * sin(hand) + D6 * cos(hand) * sin(wrist_2)
    up = D1 - A2 * sin(lift) - A3 * sin(forearm) - D5 * cos(hand) - D6 * sin(hand) * sin(wrist_2)
    aside = D4 + D6 * cos(wrist_2)
    return out * cos(pan) - aside * sin(pan), out * sin(pan) + aside * cos(pan), up


def sample_fingertip(sample: Sample) -> tuple[float, float, float]:
    return fingertip(sample.position.tolist())


def jacobian(angles: np.ndarray) -> np.ndarray:
    """The fingertip's velocity for each joint's: 3 × 6."""
    nudge = 1e-6
    nudged = np.array([fingertip(row) for row in (angles + nudge * np.eye(6)).tolist()])
    return (nudged - fingertip(angles.tolist())).T / nudge
