"""pip's entry point: it runs the same CMakeLists.txt as colcon, against the ROS wheels."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext

from distutils.command.install_data import install_data  # isort: skip (setuptools provides it)

NAME = "rtrl_ros"
HERE = Path(__file__).resolve().parent
AMENT = next(iter(distributions(name="ros-ament-cmake")), None)


class BuildMessages(build_ext):
    @property
    def stage(self) -> Path:
        return Path(self.build_temp).resolve() / "stage"

    def run(self) -> None:
        # Not sys.prefix: pip keeps its build requirements in an overlay beside the environment.
        prefix = str(Path(AMENT.locate_file("")).resolve().parents[2])
        env = {**os.environ, "AMENT_PREFIX_PATH": prefix, "CMAKE_PREFIX_PATH": prefix}
        build = self.stage.with_name("cmake")
        shutil.rmtree(self.build_temp, ignore_errors=True)  # an old cache names a deleted prefix
        options = {
            "Python3_EXECUTABLE": sys.executable,
            "CMAKE_INSTALL_PREFIX": self.stage,
            "PYTHON_INSTALL_DIR": "python",
            "CMAKE_BUILD_TYPE": "Release",
            "BUILD_TESTING": "OFF",
        }
        defines = [f"-D{key}={value}" for key, value in options.items()]
        subprocess.run(
            ["cmake", "-S", HERE, "-B", build, "-GNinja", "-Wno-dev", *defines], env=env, check=True
        )
        subprocess.run(["cmake", "--build", build, "-t", "install"], env=env, check=True)

        generated = self.stage / "python" / NAME
        target = (HERE if self.inplace else Path(self.build_lib)) / NAME
        shutil.rmtree(target / "msg", ignore_errors=True)
        for file in [*generated.glob("*_s__rosidl_typesupport_c.so"), *generated.glob("msg/*.py")]:
            copy = target / file.relative_to(generated)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # never rewrite a library that a running node has mapped
            shutil.copy(file, copy)


class InstallPrefix(install_data):
    """Put lib/, share/ and include/ under the environment, as the ROS wheels do."""

    def run(self) -> None:
        stage = self.get_finalized_command("build_ext").stage
        self.data_files = [
            (str(file.parent.relative_to(stage)), [str(file)])
            for top in ("lib", "share", "include")
            for file in sorted((stage / top).rglob("*"))
            if file.is_file() and "parent_prefix_path" not in file.parts
        ]
        super().run()


class DistributionWithData(Distribution):
    def has_data(self) -> bool:  # without it an editable install skips data_files
        return True


if AMENT is None:
    setup()
else:
    setup(
        distclass=DistributionWithData,
        ext_modules=[Extension(f"{NAME}._interfaces", [])],  # makes it a platform wheel
        data_files=[(f"share/{NAME}", ["package.xml"])],  # if empty, install_data is skipped
        cmdclass={"build_ext": BuildMessages, "install_data": InstallPrefix},
    )
