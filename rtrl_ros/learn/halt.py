"""Telling a person that a run needs one."""

import logging
import os
import subprocess
import threading

_log = logging.getLogger("rtrl_ros")
_COMMAND_TIMEOUT_S = 30.0


def call_person(command: str | None, message: str) -> None:
    """Run the user's shell `command` in the background. The message is data: on stdin and in RTRL_MESSAGE."""
    if command:  # not a daemon, so that a run's last message gets out
        threading.Thread(target=_run, args=(command, message.replace("\0", "")[:10_000])).start()


def _run(command: str, message: str) -> None:
    try:
        subprocess.run(
            command,
            shell=True,
            input=message + "\n",
            text=True,
            errors="replace",
            stdout=2,
            env={**os.environ, "RTRL_MESSAGE": message},
            timeout=_COMMAND_TIMEOUT_S,
            check=True,
        )
    except (subprocess.SubprocessError, OSError) as error:
        _log.warning("--on-halt failed: %s", error)
