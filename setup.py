"""pip's entry point: it runs the same CMakeLists.txt as colcon, against the ROS wheels."""

import runpy
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext

from distutils.command.install_data import install_data  # isort: skip (setuptools provides it)

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

NAME = "rtrl_ros"
HERE = Path(__file__).resolve().parent
wheels = SimpleNamespace(**runpy.run_path(str(HERE / NAME / "system/ros_wheels.py")))
RELEASE = wheels.chosen_release()
AMENT = next(iter(distributions(name="ros-ament-cmake")), None)


class BuildMessages(build_ext):
    def run(self) -> None:
        # Not sys.prefix: pip keeps its build requirements in an overlay beside the environment.
        prefix = Path(AMENT.locate_file("")).resolve().parents[2]
        shutil.rmtree(self.build_temp, ignore_errors=True)  # an old cache names a deleted prefix
        self.stage = wheels.build(HERE, Path(self.build_temp).resolve(), prefix)

        generated = self.stage / "python" / NAME
        target = (HERE if self.inplace else Path(self.build_lib)) / NAME
        shutil.rmtree(target / "msg", ignore_errors=True)
        for file in [*generated.glob("*_s__rosidl_typesupport_c.so"), *generated.glob("msg/*.py")]:
            copy = target / file.relative_to(generated)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # never rewrite a library that a running node has mapped
            shutil.copy(file, copy)


class InstallPrefix(install_data):
    def run(self) -> None:
        stage = Path(self.get_finalized_command("build_ext").build_temp).resolve() / "stage"
        files = wheels.files_for_prefix(stage)
        self.data_files = [(str(file.parent.relative_to(stage)), [str(file)]) for file in files]
        super().run()


class DistributionWithData(Distribution):
    def has_data(self) -> bool:  # without it an editable install skips data_files
        return True


def where_wheels_exist(requirements: list[str]) -> list[str]:
    """Elsewhere the package installs without its messages, which is all that a remote agent needs."""
    return [f"{requirement}; {wheels.WHERE_THEY_EXIST}" for requirement in requirements]


needs = tomllib.loads((HERE / "pyproject.toml").read_text("utf-8"))["tool"][NAME]
options = {"install_requires": needs["dependencies"]}
if RELEASE:
    options["install_requires"] += where_wheels_exist(wheels.requirements(RELEASE, needs["ros-packages"]))
    options["setup_requires"] = where_wheels_exist(["numpy>=2", *wheels.build_requirements(RELEASE)])
if RELEASE and AMENT:
    options |= {
        "distclass": DistributionWithData,
        "ext_modules": [Extension(f"{NAME}._interfaces", [])],  # makes it a platform wheel
        "data_files": [(f"share/{NAME}", ["package.xml"])],  # if empty, install_data is skipped
        "cmdclass": {"build_ext": BuildMessages, "install_data": InstallPrefix},
    }
setup(**options)
