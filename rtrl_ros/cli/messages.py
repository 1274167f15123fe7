"""`rtrl messages`: build a folder of message packages into the environment."""

import argparse
from pathlib import Path

from rtrl_ros.system.ros_wheels import installed_release
from rtrl_ros.tools import message_packages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a message package, or a folder with some below it")


def run(args: argparse.Namespace) -> int:
    if not (release := installed_release()):
        raise ValueError("this environment's ROS is not from pip: get the packages with apt or colcon")
    if not args.folder.is_dir():
        raise ValueError(f"{args.folder} is not a folder")
    packages = []
    for package in message_packages.find_packages(args.folder):
        if message_packages.comes_from_pip(package):
            print(f"Keeping the {package.name} that pip installed.")
        else:
            packages.append(package)
    message_packages.install_build_tools(release)
    message_packages.check(packages, release)
    for package in packages:
        print(f"Building {package.name}.", flush=True)
        message_packages.install(package)
    print(f"Installed: {', '.join(package.name for package in packages) or 'nothing'}")
    return 0
