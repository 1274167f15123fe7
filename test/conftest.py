import contextlib
import gc
import os
import socket
import tempfile
from multiprocessing import resource_tracker

import pytest
from hypothesis import HealthCheck, settings
from isolation import isolated

from rtrl_ros.ros.middleware import RMW

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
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
    RMW.local_discovery,
    ROS_DOMAIN_ID=str(DOMAIN),
    ROS_LOG_DIR=_state.name,
    XDG_STATE_HOME=_state.name,  # where emergency stops are latched
    OMP_NUM_THREADS="1",  # the pools of numpy and torch spin, on cores that other tests need
)


@pytest.fixture(scope="session", autouse=True)
def quick_discovery():
    """Fast DDS reads its profile once a process. Children must not inherit it: they test the defaults."""
    from rig import Rig

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            getattr(RMW, "profile_variable", "FASTDDS_DEFAULT_PROFILES_FILE"),
            os.path.join(os.path.dirname(__file__), "support/quick_discovery.xml"),
        )
        Rig().close()


@pytest.fixture(scope="session", autouse=True)
def unrelated_child():
    """multiprocessing starts one that stays. Since it is always there, no test can expect to have none."""
    resource_tracker.ensure_running()


@pytest.fixture(scope="module", autouse=True)
def isolated_module(tmp_path_factory):
    with isolated(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture(autouse=True)
def isolated_test(tmp_path_factory):
    with isolated(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture(scope="module", autouse=True)  # training unfreezes
def short_collections():
    """Test robots run in this process, and a walk over every module's objects would silence them."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def closing():
    """Closes what it is given when the test ends, last first."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def arm(closing):
    from rig import Arm

    return closing(Arm())


@pytest.fixture
def make(closing):
    import gymnasium

    return lambda config, **keys: (
        closing(gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=config, **keys)).unwrapped
    )
