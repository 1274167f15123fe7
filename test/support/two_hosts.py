"""A Ray cluster of two nodes on loopback. Run as a script, it takes orders from stdin."""

import json
import os
import subprocess
import sys
import tempfile

from rtrl_ros.learn.fleet.cluster import contained_ray


class RayHome:
    """Keeps Ray's files, and the token that it makes, out of the user's folders."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        self.env = os.environ | {"HOME": self._folder.name, "RAY_TMPDIR": self._folder.name}

    def close(self):
        self._folder.cleanup()


class TwoHosts(RayHome):
    def __init__(self, head_resources, other_resources):
        super().__init__()
        self.env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
        command = [sys.executable, "-u", __file__, json.dumps(head_resources), json.dumps(other_resources)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(command, env=self.env, **pipes)
        self.address = self.order("add")

    def order(self, word):
        """`add` or `kill` the second node."""
        print(word, file=self._process.stdin, flush=True)
        return next(line for line in self._process.stdout if line.startswith("done ")).split()[1]

    def close(self):
        self._process.communicate()
        super().close()


def serve(head_resources, other_resources):
    from ray.cluster_utils import Cluster

    cluster, small = Cluster(), {"num_cpus": 0, "object_store_memory": 100 << 20}
    try:
        cluster.add_node(resources=head_resources, include_dashboard=False, **small)
        for line in sys.stdin:
            if line.strip() == "add":
                other = cluster.add_node(resources=other_resources, **small)
            else:
                cluster.remove_node(other, allow_graceful=False)
            print("done", cluster.address)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    with contained_ray():
        serve(*map(json.loads, sys.argv[1:]))
