"""`python -m rtrl_ros.frames.launch_blender ARGUMENTS`: start Blender so that its Python finds rtrl_ros.

The program is `$BLENDER`, or else `blender`. Nothing in its installation or its settings is changed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_NEEDED = ["gymnasium>=1.1", "msgpack>=1.0", "numpy>=1.26", "pyzmq>=25"]


def launch(arguments: list[str]) -> None:
    name = os.environ.get("BLENDER", "blender")
    if (blender := shutil.which(name)) is None:
        raise FileNotFoundError(f"there is no program '{name}'; install Blender, or set BLENDER to its path")
    # Debian's Blender adopts the first python3.x on PATH, and an active virtual environment's can break it.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(blender), os.environ["PATH"]])
    version = _python_version(blender)
    if version < (3, 11):
        raise OSError(f"the Python of {blender} is older than 3.11; use a newer Blender")
    if version == sys.version_info[:2]:
        folders = [folder for folder in sys.path if folder.endswith("-packages")]
    else:
        folders = [str(_download_packages("{}.{}".format(*version)))]
    # Appended, so that the numpy which Blender's add-ons were made for stays first.
    prepare = f"import sys; sys.path += {[*folders, str(Path(__file__).parents[2])]!r}"
    os.execv(blender, [blender, "--python-exit-code", "1", "--python-expr", prepare, *arguments])


def _python_version(blender: str) -> tuple[int, int]:
    command = [blender, "--background", "--factory-startup", "--python-expr"]
    asked = subprocess.run([*command, "import sys; print(sys.version_info)"], capture_output=True, text=True)
    if not (found := re.search(r"major=(\d+), minor=(\d+)", asked.stdout)):
        raise OSError(f"{blender} did not run a line of Python:\n{asked.stdout}{asked.stderr}")
    return int(found[1]), int(found[2])


def _download_packages(python: str) -> Path:
    """The few packages that a served simulator needs, built for another Python. They are fetched once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rtrl_ros")
    folder = cache / f"blender-python{python}"
    if not folder.exists():
        print(f"Installing {', '.join(_NEEDED)} for Blender's Python into {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:  # an interrupted download leaves nothing
            target = Path(scratch, "packages")
            options = ["--quiet", "--only-binary=:all:", "--python-version", python, "--target", str(target)]
            if subprocess.run([sys.executable, "-m", "pip", "install", *options, *_NEEDED]).returncode:
                raise OSError("pip could not install them; it says why above")
            target.rename(folder)
    return folder


if __name__ == "__main__":
    try:
        launch(sys.argv[1:])
    except OSError as error:
        sys.exit(f"launch_blender: {error}")
