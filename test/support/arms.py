"""Small arms of our own, as URDFs, and task files that move them on a back end with no robot."""

import numpy as np
from hand_backend import hand_loop

ARRAY = "std_msgs/msg/Float64MultiArray"


def urdf(*joints):
    """Each joint is (type, xyz, axis, limit). Its link is named after it, and the last one is `tool`."""
    links = ["base", *(f"link{index}" for index in range(len(joints) - 1)), "tool"]
    parts = [
        f'<link name="{link}"><visual><geometry><mesh filename="no.stl"/></geometry></visual></link>'
        for link in links
    ]
    for index, (kind, xyz, axis, limit) in enumerate(joints):
        parts.append(
            f'<joint name="j{index}" type="{kind}"><parent link="{links[index]}"/>'
            f'<child link="{links[index + 1]}"/><origin xyz="{xyz}"/><axis xyz="{axis}"/>'
            f'<limit lower="{-limit}" upper="{limit}" velocity="3" effort="9"/></joint>'
        )
    return '<robot name="arm">\n' + "\n".join(parts) + "\n</robot>"


BASE_TO_ELBOW = [
    ("revolute", "0 0 0.2", "0 0 1", 3),
    ("revolute", "0 0 0", "0 1 0", 2),
    ("revolute", "0 0 0.4", "0 1 0", 2.5),
]
PITCH, TWIST = ("revolute", "0 0 0.3", "0 1 0", 2.5), ("continuous", "0 0 0.05", "0 0 1", 0)
TIP = ("fixed", "0 0 0.1", "0 0 0", 0)
SIX = urdf(*BASE_TO_ELBOW, ("revolute", "0 0 0.05", "0 0 1", 3), PITCH, TWIST, TIP), [0, 0.3, 1.4, 0, 1.44, 0]
FIVE = urdf(*BASE_TO_ELBOW, PITCH, TWIST, TIP), [0, 0.3, 1.4, 1.0, 0]
STEP = {"x": 0.01, "y": 0.01, "z": 0.01, "yaw": 0.05}


def arm_task(description, joints, velocity=False, **move):
    count = len(joints)
    limits = {"low": [-1] * count, "high": [1] * count, "max_rate": 4, "stop": "zero"}
    if not velocity:
        limits = {"low": [-4] * count, "high": [4] * count, "max_rate": 2, "stop": {"hold": "arm.position"}}
    return {
        "dt": 0.1,
        "urdf": description,
        "sensors": {"arm": {"topic": "joint_states", "type": "sensor_msgs/msg/JointState", "joints": joints}},
        "actuators": {"arm": {"topic": "commands", "type": ARRAY, **limits}},
        "signals": {"tool": {"link": "tool", "joints": "arm.position"}},
        "observation": ["tool"],
        "action": {"move": {"cartesian": "tool", "actuator": "arm", "step": STEP, **move}},
    }


def arm_loop(arm=SIX, velocity=False, follows=1.0, overrides=None, **move):
    """An arm that closes the share `follows` of the gap to its command in each step."""
    description, home = arm
    speeds = np.zeros(len(home))

    def advance(robot):
        now = np.array(robot.rows["arm"], float)
        if velocity:
            speeds[:] += follows * (robot.applied - speeds)
        robot.rows["arm"] = now + (speeds * robot.config.dt if velocity else follows * (robot.applied - now))

    task = arm_task(description, [f"j{index}" for index in range(len(home))], velocity, **move)
    loop, robot = hand_loop(task, advance, {"arm": home}, **overrides or {})
    robot.applied = [0.0] * len(home) if velocity else list(map(float, home))
    return loop, robot
