"""A task with its robot: an agent runs in the same process, or else the task is served to a remote one."""

import json
import os
import shlex
import sys

import yaml
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnShutdown
from launch_ros.actions import Node

from launch import LaunchDescription

ARGUMENTS = {
    "task": "A task file, or a name from `rtrl list`.",
    "agent": "`module:callable`, `file.py:callable`, `random`, `task` for the task's own, or `ros` for "
    "another node. With no agent and no policy, the task is served.",
    "policy": "A trained policy to run, as for `rtrl run --policy`.",
    "set": "Top-level keys of the task to replace: `KEY=VALUE`, several of those, or a YAML mapping.",
    "params_file": "A ROS parameter file, whose parameters override the task's keys.",
    "sim": "Whether to start the task's simulated robot. By default, as the task says.",
    "namespace": "Of relative topic names.",
    "use_sim_time": "Whether to follow /clock. By default, as the task says.",
    "record": "A new folder for a rosbag.",
    "episodes": "With an agent or a policy: how many. By default it runs until Ctrl-C.",
    "address": "With no agent: where to listen. By default on loopback.",
    "keys": "With no agent: the folder from `rtrl keys`.",
}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def rtrl_arguments(given: dict[str, str]) -> list[str]:
    """Each value is joined to its option, so that none can be taken for another option."""
    runs = [name for name in ("agent", "policy") if name in given]
    for name in ("address", "keys", *runs[1:]) if runs else ("episodes",):
        if name in given:
            raise ValueError(
                f"{name}:= " + (f"cannot go with {runs[0]}:=" if runs else "needs agent:= or policy:=")
            )
    arguments = ["run", "--episodes=0"] if runs else ["serve"]
    for name, value in given.items():
        option = name.replace("_", "-")
        if name in ("sim", "use_sim_time"):
            if value.lower() not in TRUTH:
                raise ValueError(f"{name}:= is true or false, not '{value}'")
            arguments.append(f"--{option}" if TRUTH[value.lower()] else f"--no-{option}")
        elif name == "set":
            arguments += [f"--set={setting}" for setting in settings(value)]
        elif name not in ("task", "params_file") and (name, value) != ("agent", "task"):
            arguments.append(f"--{option}={value}")
    return [*arguments, "--", given["task"]]


def settings(text: str) -> list[str]:
    """A launch argument cannot be repeated, so one holds them all."""
    if text.lstrip().startswith("{"):
        return [f"{key}={json.dumps(value)}" for key, value in yaml.safe_load(text).items()]
    words = shlex.split(text)
    return (
        words if len(words) > 1 and all(word.partition("=")[0].isidentifier() for word in words) else [text]
    )


def note_failure(event, context):
    """Nothing else is ended: a launch file that includes this one may have started the robot's driver."""

    def set_exit_status(shutdown, _):
        if shutdown.reason == "idle":  # only an exception sets it, and by now that cuts nothing short
            raise RuntimeError(f"rtrl exited with status {event.returncode}")

    has_failed = event.returncode and not context.is_shutdown
    return RegisterEventHandler(OnShutdown(on_shutdown=set_exit_status)) if has_failed else None


def start(context):
    is_included = not any(os.path.basename(argument) == os.path.basename(__file__) for argument in sys.argv)
    for name in () if is_included else context.launch_configurations:  # otherwise they may be the includer's
        if name not in ARGUMENTS and any(argument.startswith(f"{name}:=") for argument in sys.argv):
            raise ValueError(f"{name}:= is no argument. They are: {', '.join(ARGUMENTS)}")
    given = {name: value for name in ARGUMENTS if (value := context.launch_configurations[name])}
    node = Node(
        package="rtrl_ros",
        executable="rtrl",
        arguments=rtrl_arguments(given),
        ros_arguments=["--params-file", given["params_file"]] if "params_file" in given else [],
        additional_env={"RTRL_LAUNCH_PID": str(os.getpid()), "PYTHONUNBUFFERED": "1"},
        output="screen",
        on_exit=note_failure,
    )
    return [node]


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=None if name == "task" else "", description=text)
        for name, text in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])
