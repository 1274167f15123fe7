import os
import socket
import tempfile

from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def claim_domain():
    """A DDS domain that no other run of these tests is using. It is held for as long as the socket."""
    for domain in range(61, 101):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0rtrl_ros-test-domain-{domain}")
            return domain, claim
        except OSError:
            claim.close()
    raise RuntimeError("no free DDS domain")


DOMAIN, _claim = claim_domain()
_state = tempfile.TemporaryDirectory(prefix="rtrl-state-")
os.environ.update(
    ROS_DOMAIN_ID=str(DOMAIN),
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
    ROS_STATIC_PEERS="",
    ROS_LOG_DIR=_state.name,
    XDG_STATE_HOME=_state.name,  # where emergency stops are latched
)
