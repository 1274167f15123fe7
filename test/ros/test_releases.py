"""Humble's nodes must not meet a newer release."""

import os
import subprocess
import sys

import pytest

from rtrl_ros import ConfigError
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.middleware.release import IS_HUMBLE, refuse_to_join_humble

pytestmark = pytest.mark.skipif(IS_HUMBLE, reason="Humble may join Humble")


def test_no_node_starts_where_humble_is_sourced(monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "humble")
    with pytest.raises(ConfigError, match=r"humble is sourced.*colcon"), open_node("node"):
        pass


def test_a_domain_in_which_humble_runs_on_this_host_is_refused(tmp_path):
    (library := tmp_path / "humble/lib/librcl.so").parent.mkdir(parents=True)
    library.write_bytes(bytes(8))
    code = f"import mmap; f = open({str(library)!r}, 'r+b'); m = mmap.mmap(f.fileno(), 0); input('ready')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | {"ROS_DOMAIN_ID": "7"}, **pipes
    ) as node:
        assert node.stdout.read(5) == b"ready"
        refuse_to_join_humble(8, tmp_path)
        with pytest.raises(ConfigError, match=f"process {node.pid} .* domain 7"):
            refuse_to_join_humble(7, tmp_path)
    refuse_to_join_humble(7, tmp_path)
