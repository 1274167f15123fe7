"""A task with its robot: an agent runs in the same process, or else the task is served to a remote one."""

import os

from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription

ARGUMENTS = {
    "task": "A task file, or a name from `rtrl list`.",
    "agent": "`module:callable`, `file.py:callable`, `random`, or `task` for the task's own. "
    "With none, the task is served.",
    "sim": "Whether to start the task's simulated robot. By default, as the task says.",
    "namespace": "Of relative topic names.",
    "use_sim_time": "Whether to follow /clock. By default, as the task says.",
    "record": "A new folder for a rosbag.",
    "episodes": "With an agent: how many. By default it runs until Ctrl-C.",
    "address": "With no agent: where to listen. By default on loopback.",
    "keys": "With no agent: the folder from `rtrl keys`.",
}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def rtrl_arguments(given: dict[str, str]) -> list[str]:
    """Each value is joined to its option, so that none can be taken for another option."""
    agent = given.get("agent")
    for name in ("address", "keys") if agent else ("episodes",):
        if name in given:
            raise ValueError(f"{name}:= {'cannot go with' if agent else 'needs'} agent:=")
    arguments = ["run", "--episodes=0"] if agent else ["serve"]
    for name, value in given.items():
        option = name.replace("_", "-")
        if name in ("sim", "use_sim_time"):
            if value.lower() not in TRUTH:
                raise ValueError(f"{name}:= is true or false, not '{value}'")
            arguments.append(f"--{option}" if TRUTH[value.lower()] else f"--no-{option}")
        elif name != "task" and (name, value) != ("agent", "task"):
            arguments.append(f"--{option}={value}")
    return [*arguments, "--", given["task"]]


def end_launch(event, context):
    if event.returncode and not context.is_shutdown:  # only an exception sets the launch's exit status
        raise RuntimeError(f"rtrl exited with status {event.returncode}")
    return None if context.is_shutdown else Shutdown(reason="the run has ended")


def start(context):
    given = {name: value for name in ARGUMENTS if (value := context.launch_configurations[name])}
    node = Node(
        package="rtrl_ros",
        executable="rtrl",
        arguments=rtrl_arguments(given),
        additional_env={"RTRL_LAUNCH_PID": str(os.getpid()), "PYTHONUNBUFFERED": "1"},
        output="screen",
        on_exit=end_launch,
    )
    return [node]


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=None if name == "task" else "", description=text)
        for name, text in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])
