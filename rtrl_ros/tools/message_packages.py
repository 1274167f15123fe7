"""Build ROS message packages into an environment whose ROS came from pip."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from rtrl_ros.system import ros_wheels

_PREFIX, _SITE = Path(sys.prefix), Path(sysconfig.get_path("platlib"))


class Package(NamedTuple):
    name: str
    folder: Path
    needs: frozenset[str]


def find_packages(root: Path) -> list[Package]:
    """The packages below `root` that define messages, services or actions, each after those that it needs."""
    packages: dict[str, Package] = {}
    for folder, below, files in os.walk(root):
        if markers := {"COLCON_IGNORE", "AMENT_IGNORE", "package.xml"} & {*files}:
            below.clear()
        package = _read_manifest(Path(folder)) if markers == {"package.xml"} else None
        if package and (first := packages.setdefault(package.name, package)) != package:
            raise ValueError(f"{package.name} is in both {first.folder} and {folder}: remove one")
    if not packages:
        raise ValueError(
            f"no message package is in {root}. Each needs a package.xml that makes it a member of the "
            "group rosidl_interface_packages, as those of ROS 2 are"
        )
    order = TopologicalSorter({name: sorted(package.needs) for name, package in sorted(packages.items())})
    try:
        return [packages[name] for name in order.static_order() if name in packages]
    except CycleError as error:
        raise ValueError(f"these packages need one another: {', '.join(error.args[1][1:])}") from None


def _read_manifest(folder: Path) -> Package | None:
    try:
        manifest = ElementTree.parse(folder / "package.xml")
    except ElementTree.ParseError as error:
        raise ValueError(f"{folder / 'package.xml'} is not valid XML: {error}") from None

    def texts(*tags: str) -> list[str]:
        elements = (element for tag in tags for element in manifest.iter(tag))
        of_ros_2 = (e for e in elements if not re.search(r"ROS_VERSION\s*==\s*1", e.get("condition", "")))
        return [(element.text or "").strip() for element in of_ros_2]

    if "rosidl_interface_packages" not in texts("member_of_group"):
        return None
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name := "".join(texts("name"))):
        raise ValueError(f"{folder / 'package.xml'}: '{name}' is not a ROS package's name")
    return Package(name, folder.resolve(), frozenset(texts("depend", "build_depend")))


def comes_from_pip(package: Package) -> bool:
    return _has_distribution(f"ros-{package.name}") or package.name == "rtrl_ros"


def install_build_tools(release: str) -> None:
    needed = ros_wheels.build_requirements(release)
    if missing := [line for line in needed if not _has_distribution(re.split(r"[\[>]", line)[0])]:
        print("Installing the build tools with pip.", flush=True)
        if subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *missing]).returncode:
            quoted = " ".join(f"'{line}'" for line in missing)
            raise OSError(f"pip failed. Install these into the environment, and try again: {quoted}")


def check(packages: list[Package], release: str) -> None:
    """Raise, before anything is built, if one of them cannot be installed."""
    names = {package.name for package in packages}
    for package in packages:
        if missing := sorted(name for name in package.needs - names if not _is_installed(name)):
            raise ValueError(
                f"{package.name} needs {', '.join(missing)}. Put the source of each in the folder too, or "
                f"try: pip install {' '.join(ros_wheels.requirements(release, missing))}"
            )
        if (_SITE / package.name).exists() and not _is_installed(package.name):
            raise ValueError(f"{package.name} would replace another Python package, {_SITE / package.name}")


def install(package: Package) -> None:
    with tempfile.TemporaryDirectory(prefix="rtrl-build-") as work:
        try:
            stage = ros_wheels.build(package.folder, Path(work), _PREFIX)
        except subprocess.CalledProcessError:
            raise ValueError(f"{package.name} did not build: CMake says why above") from None
        for old in (_SITE / package.name, _PREFIX / "share" / package.name):
            shutil.rmtree(old, ignore_errors=True)
        for file in ros_wheels.files_for_prefix(stage):
            copy = _PREFIX / file.relative_to(stage)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # never rewrite a library that a running node has mapped
            shutil.copy(file, copy)
        shutil.copytree(stage / "python" / package.name, _SITE / package.name)


def _has_distribution(name: str) -> bool:
    return any(distributions(name=name))


def _is_installed(ros_package: str) -> bool:
    return (_PREFIX / "share" / ros_package / "package.xml").exists()
