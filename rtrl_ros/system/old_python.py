"""What Python 3.10, which ROS 2 Humble has, lacks."""

import sys

_RUN_MODULE = (
    "import sys; del sys.path[0]; import runpy; runpy.run_module(sys.argv.pop(1), None, '__main__', True)"
)


def python_command(module: str) -> list[str]:
    """`python -P -m module`: no file in the working folder can hide a library."""
    return [sys.executable, *(["-P", "-m"] if sys.version_info >= (3, 11) else ["-c", _RUN_MODULE]), module]


def add_note(error: BaseException, note: str) -> None:
    """`error.add_note(note)`. Python 3.10 keeps the note, but does not print it."""
    vars(error).setdefault("__notes__", []).append(note)
