"""Undo what a test has done to its process, since the next test runs in the same one."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import psutil

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1


@contextlib.contextmanager
def isolated(temporary_folder):
    with _variables_restored(), _handlers_restored(), _imports_forgotten(str(temporary_folder)):
        children, environments = _children(), _open_environments()
        yield
        for env in _open_environments() - environments:  # it may hold the switch interval short
            env.close()
        for pid in _children() - children:  # such as communicators that wait for a robot which has gone
            with contextlib.suppress(psutil.NoSuchProcess):
                (child := psutil.Process(pid)).kill()
                child.wait()


def _children():
    """Not by psutil, which reads about every process of the machine."""
    pids = set()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pids.update(map(int, Path(f"/proc/self/task/{thread}/children").read_text().split()))
    return pids


def _open_environments():
    connected = getattr(sys.modules.get("rtrl_ros.env.real_time_env"), "_connected", ())
    return {env for env in list(connected) if env._pid}


@contextlib.contextmanager
def _variables_restored():
    before = dict(os.environ)
    yield
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before.items() - os.environ.items())


@contextlib.contextmanager
def _handlers_restored():
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    yield
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            signal.signal(number, handler)


@contextlib.contextmanager
def _imports_forgotten(folder):
    """Those from `folder`, where tests write modules with names like `mine`."""
    path, modules = set(sys.path), set(sys.modules)
    yield
    sys.path[:] = [entry for entry in sys.path if entry in path or not entry.startswith(folder)]
    for name in set(sys.modules) - modules:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(folder):
            del sys.modules[name]
