import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

import rtrl_ros
from rtrl_ros.system import ros_wheels

ROOT = Path(__file__).parents[1]
DOCUMENT = tomli.loads((ROOT / "pyproject.toml").read_text())
PROJECT, NEEDS = DOCUMENT["project"], DOCUMENT["tool"]["rtrl_ros"]
MANIFEST = (ROOT / "package.xml").read_text()
ON_PYPI_AS = {"PIL": "pillow", "zmq": "pyzmq", "ruamel": "ruamel.yaml"}


def imported():
    names = set()
    for file in [*(ROOT / "rtrl_ros").rglob("*.py"), *(ROOT / "launch").glob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text())) if file.parent.name != "msg" else ():
            if isinstance(node, ast.Import):
                names |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module.partition(".")[0])
    return sorted(names - sys.stdlib_module_names - {"rtrl_ros", "bpy"})  # bpy is Blender's own


def names_in(requirements):
    return {re.match(r"[\w.-]+", line)[0].replace("-", "_") for line in requirements}


@pytest.mark.parametrize("module", imported())
def test_what_is_imported_is_declared(module):
    name = ON_PYPI_AS.get(module, module)
    if any(name in names_in(extra) for extra in PROJECT["optional-dependencies"].values()):
        return
    assert re.search(rf"[-> ]{module.lower().replace('_', '[-_]')}\b", MANIFEST)
    comes_with_launch = module in ("launch", "launch_ros", "yaml")  # on PyPI, those names are not ROS's
    assert name in names_in(NEEDS["dependencies"] + NEEDS["ros-packages"]) or comes_with_launch


def test_one_version():
    assert PROJECT["version"] == rtrl_ros.__version__
    assert f"<version>{rtrl_ros.__version__}</version>" in MANIFEST


def test_an_editable_install_has_what_ros2_looks_for():
    prefixes = map(Path, [*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix])
    prefix = next(prefix for prefix in prefixes if (prefix / "share/rtrl_ros").exists())
    for file in ("share/ament_index/resource_index/packages/rtrl_ros", "share/rtrl_ros/launch/env.launch.py"):
        assert (prefix / file).exists()
    assert (prefix / "lib/rtrl_ros/rtrl").exists()


@pytest.mark.parametrize(
    ("sourced", "asked", "release"),
    [("", "", "jazzy"), ("", "Kilted", "kilted"), ("kilted", "", "kilted"), ("humble", "none", "")],
)
def test_the_release_that_pip_installs(sourced, asked, release, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", sourced)
    monkeypatch.setenv("ROS_WHEELS", asked)
    assert ros_wheels.chosen_release() == release


@pytest.mark.parametrize(
    ("sourced", "asked", "error"), [("humble", "", "abort.*colcon"), ("", "iron", "jazzy, kilted or none")]
)
def test_a_release_that_pip_must_not_install(sourced, asked, error, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", sourced)
    monkeypatch.setenv("ROS_WHEELS", asked)
    with pytest.raises(SystemExit, match=error):
        ros_wheels.chosen_release()


@pytest.mark.skipif(not ros_wheels.installed_release(), reason="needs ROS from pip")
def test_a_middleware_that_the_wheels_lack_is_explained():
    variables = os.environ | {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}
    command = [sys.executable, "-m", "rtrl_ros", "check", "dxl_reacher"]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert ran.returncode == 2 and "unset RMW_IMPLEMENTATION" in ran.stderr and "Traceback" not in ran.stderr
