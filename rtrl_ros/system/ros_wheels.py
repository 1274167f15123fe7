"""ROS as pip installs it: which release, which packages, and how messages are built against them.

setup.py runs this file before anything is installed, so it imports only the standard library.
"""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

_BUILD_PACKAGES = (
    "ament-package",
    "ament-cmake",
    "ament-cmake-python",
    "ament-cmake-ros",
    "ament-cmake-gmock",
    "ament-cmake-gtest",
    "ament-cmake-pytest",
    "ament-cmake-export-targets",
    "ament-cmake-include-directories",
    "rosidl-core-generators",
    "rosidl-default-generators",
    "std-msgs",
    "rclpy[fastrtps]",
)
_BUILD_PACKAGE_OF = {"jazzy": "python-cmake-module", "kilted": "ament-cmake-ros-core"}
WHERE_THEY_EXIST = "sys_platform == 'linux' and platform_machine == 'x86_64' and python_version < '3.14'"
HUMBLE_AND_OLDER = ("humble", "galactic", "foxy")


def chosen_release() -> str:
    """The release that pip is to install, or "" for no ROS."""
    sourced, release = os.environ.get("ROS_DISTRO", ""), os.environ.get("ROS_WHEELS", "").strip().lower()
    if release == "none":
        return ""
    if sourced in HUMBLE_AND_OLDER:
        sys.exit(
            f"ROS 2 {sourced} is sourced, and the newer ROS that pip would bring can make its nodes abort. "
            "Build with colcon, as docs/install.md says. For a remote agent, set ROS_WHEELS=none."
        )
    if release and release not in _BUILD_PACKAGE_OF:
        sys.exit(f"ROS_WHEELS must be {', '.join(_BUILD_PACKAGE_OF)} or none, not '{release}'")
    return release or (sourced if sourced in _BUILD_PACKAGE_OF else "jazzy")


def installed_release() -> str:
    """The release of the wheels in this environment, or "" if it has none."""
    from importlib.metadata import distributions  # slow to import

    return next((name for name in _BUILD_PACKAGE_OF if any(distributions(name=f"ros-{name}-rclpy"))), "")


def requirements(release: str, packages: Iterable[str]) -> list[str]:
    return [f"ros-{release}-{package.replace('_', '-')}" for package in packages]


def build_requirements(release: str) -> list[str]:
    packages = (*_BUILD_PACKAGES, _BUILD_PACKAGE_OF[release])
    return ["cmake>=3.20", "ninja", "catkin-pkg", *requirements(release, packages)]


def build(source: Path, work: Path, prefix: Path) -> Path:
    """Build a ROS package against the wheels in `prefix`. Returns the folder that it was installed in.

    Its Python package is in python/ there, beside lib/, share/ and include/.
    """
    stage = work / "stage"
    paths = os.pathsep.join([str(prefix / "bin"), os.environ.get("PATH", os.defpath)])
    env = {**os.environ, "AMENT_PREFIX_PATH": str(prefix), "CMAKE_PREFIX_PATH": str(prefix), "PATH": paths}
    options = {
        "Python3_EXECUTABLE": sys.executable,
        "CMAKE_INSTALL_PREFIX": stage,
        "PYTHON_INSTALL_DIR": "python",
        "CMAKE_BUILD_TYPE": "Release",
        "BUILD_TESTING": "OFF",
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "CMAKE_PROJECT_INCLUDE": Path(__file__).with_suffix(".cmake"),
    }
    defines = [f"-D{key}={value}" for key, value in options.items()]
    for arguments in (
        ["-S", str(source), "-B", str(work / "cmake"), "-GNinja", "-Wno-dev", *defines],
        ["--build", str(work / "cmake"), "-t", "install"],
    ):
        subprocess.run(["cmake", *arguments], env=env, check=True)
    return stage


def files_for_prefix(stage: Path) -> list[Path]:
    """What belongs in the environment's lib/, share/ and include/, where the wheels keep theirs."""
    files = (file for top in ("lib", "share", "include") for file in sorted((stage / top).rglob("*")))
    return [file for file in files if file.is_file() and "parent_prefix_path" not in file.parts]


class MissingMiddleware(ImportError, ValueError):
    """The variables ask for a middleware that the wheels do not have."""


class MiddlewareCheck:
    """An entry for `sys.meta_path`: importing rclpy would end the process, with status 102."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "rclpy":
            return
        wanted = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
        is_there = wanted == "rmw_fastrtps_cpp" or wanted in os.environ.get("LD_PRELOAD", "")
        if not is_there and installed_release():
            raise MissingMiddleware(
                f"RMW_IMPLEMENTATION is {wanted}, but the ROS that pip installs has only Fast DDS. "
                "Run `unset RMW_IMPLEMENTATION`: Fast DDS can drive a robot that is on Cyclone DDS, though "
                "not its services. For those, or for Zenoh, build with colcon, as docs/install.md says"
            )
