"""The `rtrl` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from rtrl_ros import __version__
from rtrl_ros.errors import RobotFault

COMMANDS = {
    "list": "show the bundled tasks",
    "init": "write a task file from the live ROS graph",
    "check": "see whether a task can run; moves nothing",
    "run": "run an agent on a task",
    "eval": "measure and compare the success rates of policies",
    "collect": "record demonstrations",
    "stop": "latch or release the emergency stop",
    "console": "serve the operator's page, live or on a bag",
    "train": "train a policy, in real time or in lock-step",
    "detector": "train a success detector from labelled episodes",
    "serve": "serve a task to a remote agent",
    "keys": "make the keys for serving beyond this host",
    "episodes": "list, label and drop a bag's episodes",
    "replay": "run a Task again over a bag",
    "report": "write a bag's report as one HTML page",
    "export": "write a bag as a Minari or LeRobot dataset",
    "repair": "finish a bag whose recorder was killed",
    "messages": "build message packages into an environment whose ROS came from pip",
    "exec": "run a script as a container's main process, and outlive its robot's stop",
    "bench": "measure reaction, jitter and CPU on this machine",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None and os.getpid() == 1 and arguments[:1] != ["exec"]:
        arguments = ["exec", sys.executable, *sys.orig_argv[1:]]
    if "--ros-args" in arguments and arguments[0] != "exec":  # the environment finds them in sys.argv
        arguments = arguments[: arguments.index("--ros-args")]
    with suppress(FileNotFoundError):  # `rtrl stop` must work in a folder that has been deleted, too
        sys.path.append(os.getcwd())  # as `python -m` would, for the user's own Task and agent
    parser = argparse.ArgumentParser(
        prog="rtrl", description="A live ROS 2 robot as a Gymnasium environment."
    )
    parser.add_argument("--version", action="version", version=f"rtrl_ros {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            subparser = subparsers.add_parser(name, help=summary, description=summary)
            if arguments[:1] == [name]:  # only the chosen command is imported
                command = import_module(f"rtrl_ros.cli.{name}")
                command.add_arguments(subparser)
        args = parser.parse_args(arguments or ["--help"])
        return command.run(args) or 0
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(("rclpy", "rosidl", "std_", "rtrl_ros.msg")):
            raise
        print(f"rtrl: {error}. This needs ROS 2: source it, or see docs/install.md", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `rtrl list | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, RobotFault, OSError) as error:
        if _raised_by_user_code(error):
            raise
        print(f"rtrl: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1


def _raised_by_user_code(error: BaseException) -> bool:
    """A bug in an agent or a Task needs its traceback. Our own errors say everything in their message."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    home = frame.f_globals.get("__name__", "")
    return not home.startswith("rtrl_ros") and not isinstance(error, OSError)
