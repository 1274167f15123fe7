"""Run a script in a network namespace of its own, where a link can be cut and no other host exists."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ANY_NETWORK = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": ""}
# A preloaded middleware starts threads, with which unshare fails.
_PRELOAD = f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')}"
UNSHARE = ["env", "LD_PRELOAD=", "unshare", "--user", "--map-root-user", "--net", "env", _PRELOAD]
_PRELUDE = """
import subprocess

def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)

ip("link set lo up multicast on")
"""


def require_own_network():
    if subprocess.run([*UNSHARE, "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs network namespaces and iproute2")


def run_in_own_network(script, folder=None, profile_errors=False, **variables):
    require_own_network()
    support = str(Path(__file__).parent)
    code = f"import sys; sys.path.append({support!r})\n{_PRELUDE}{script}"
    command = [*UNSHARE, sys.executable, "-c", code]
    ran = subprocess.run(command, env=os.environ | variables, cwd=folder, capture_output=True, text=True)
    output = ran.stdout + ran.stderr
    assert ran.returncode == 0 and (profile_errors or "XMLPARSER" not in output), output
    return ran
