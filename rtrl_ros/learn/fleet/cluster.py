"""Joining a Ray cluster, or starting one that keeps to this host."""

import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from unittest import mock

_OBJECT_STORE_BYTES = 256 << 20


@contextlib.contextmanager
def contained_ray() -> Iterator[None]:
    """A Ray that starts in here listens on loopback and calls nobody. Enter it before `import ray`."""
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # despite its name, what keeps Ray on loopback everywhere
        RAY_USAGE_STATS_ENABLED="0",
        RAY_worker_niceness="0",
    )
    # With the dashboard and usage statistics both off, this server still asks the clouds' metadata addresses
    # where it runs, and reports that statistics are off. Ray has no option to leave it out.
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


@contextlib.contextmanager
def connected(address: str | None, resources: Sequence[str]) -> Iterator[None]:
    """With no address, a Ray of its own that has one unit for each entry of `resources`."""
    with contextlib.nullcontext() if address else contained_ray():
        import ray

        try:
            if address:
                ray.init(address, logging_level=logging.ERROR)
            else:
                ray.init(
                    "local",
                    num_cpus=0,  # or it starts idle workers
                    resources=dict(Counter(resources)),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                )
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise ConnectionError(f"cannot reach Ray at {address or 'this host'}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
