"""Fast DDS, ROS's default middleware: version 2 until Jazzy, and 3 from Kilted on."""

import os
import random
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import MappingProxyType

import rclpy

from rtrl_ros.errors import ConfigError
from rtrl_ros.ros.middleware import release
from rtrl_ros.ros.middleware.base import Middleware, environment
from rtrl_ros.system.scheduling import thread_ids

_Variables = dict[str, str | None]

_TRANSPORTS, _SKIP_FOLDER = "FASTDDS_BUILTIN_TRANSPORTS", "SKIP_DEFAULT_XML_FILE"
_SERVERS = ("ROS_DISCOVERY_SERVER", "ROS2_EASY_MODE")
_SERVERS_FILE = "FASTDDS_ENVIRONMENT_FILE"
_ANY_NETWORK, _LOOPBACK_UDP = (
    Path(__file__).with_name(name) for name in ("any_network.xml", "loopback_udp.xml")
)
_SPELLING_OF_3 = {"heartbeatPeriod": "heartbeat_period", "nackSupressionDuration": "nack_supression_duration"}

_PLAIN_CLIENT = re.compile(r"(?<=<discoveryProtocol>)\s*CLIENT")
_ANY_CLIENT = re.compile(r"<discoveryProtocol>\s*(SUPER_)?CLIENT")
_REMOTE_PEER = re.compile(r"<initialPeersList>((?!</initialPeersList>).)*<address>(?!\s*127\.)", re.DOTALL)


class FastDds(Middleware):
    """It reads its XML profiles once, as the first node of a process starts."""

    stamps_arrivals = counts_arrivals = True
    local_discovery = MappingProxyType({**release.LOCAL_DISCOVERY, **dict.fromkeys(_SERVERS, "")})

    def __init__(self) -> None:
        self.is_version_3 = "/libfastdds" in Path("/proc/self/maps").read_text(errors="replace")
        name = "FASTDDS" if self.is_version_3 else "FASTRTPS"
        self.profile_variable = f"{name}_DEFAULT_PROFILES_FILE"
        self.profile_in_folder = f"DEFAULT_{name}_PROFILES.xml"
        self._profile_variables = dict.fromkeys((self.profile_variable, "FASTRTPS_DEFAULT_PROFILES_FILE"))
        self._has_started = self._is_on_loopback = False
        self._left_out = ""

    @contextmanager
    def starting(self, local: bool, own_process: bool) -> Iterator[None]:
        with ExitStack() as files:
            # A plain client of a discovery server is told only of the topics that it already has.
            variables: _Variables = dict(self.local_discovery) if local else {"ROS_SUPER_CLIENT": "True"}
            if not (self._has_started or _has_nodes()):
                variables |= self._choose_profile(local, own_process, files)
            elif self._left_out and not local:
                raise ConfigError(
                    f"this process has run a simulated robot without {self._left_out}, which Fast DDS "
                    "cannot read later. Use the real robot from another process, or make it first"
                )
            if self._is_on_loopback:
                # The range LOCALHOST adds shared memory, so the profile has to say the same in its place.
                # Were the profile not in force, the built-in transports would be: shared memory alone.
                variables |= {
                    release.RANGE: "SYSTEM_DEFAULT",
                    release.LOCALHOST_ONLY: None,
                    _TRANSPORTS: "SHM",
                }
            elif own_process and not os.environ.get(_TRANSPORTS) and not self._users_profiles():
                variables[_TRANSPORTS] = "UDPv4"
            with _undisturbed(), environment(variables):
                yield
            self._has_started = True

    def go_between(self) -> str:
        for name in (*_SERVERS, _SERVERS_FILE):
            if value := os.environ.get(name):
                return f"the discovery server of {name}={value}"
        clients = (path for path, text in self._users_profiles().items() if _ANY_CLIENT.search(text))
        return next((f"the discovery server of {path}" for path in clients), "")

    def _choose_profile(self, local: bool, own_process: bool, files: ExitStack) -> _Variables:
        """A real robot may need the user's profile. A simulated one must not follow it to other hosts.

        Our own profiles do without shared memory. When a node starts on this host, Fast DDS often sleeps for
        a third of a second over the newcomer's port, and every publish waits meanwhile, a stop included. And
        a publisher's segment is smaller than a frame, so that a best-effort camera overwrites many unread.
        """
        users = self._users_profiles()
        nothing: _Variables = {**self._profile_variables, _SKIP_FOLDER: "1"}
        if local:
            nothing[_SERVERS_FILE] = None
        if own_process and (local or not users):
            is_plain = not any(map(os.environ.get, (_TRANSPORTS, _SERVERS_FILE, *_SERVERS)))
            wants_loopback = local or (is_plain and release.discovery_is_local())
            # Early versions of Humble's Fast DDS ignore the variable that makes this safe.
            is_on_loopback = wants_loopback and not release.IS_HUMBLE
            ours = self._spelled(_LOOPBACK_UDP if is_on_loopback else _ANY_NETWORK, files)
            self._is_on_loopback = is_on_loopback
            return nothing | {self.profile_variable: ours}
        if local:
            far = [
                path for path, text in users.items() if _ANY_CLIENT.search(text) or _REMOTE_PEER.search(text)
            ]
            self._left_out = next(iter(far), os.environ.get(_SERVERS_FILE, ""))
            if self._left_out:
                message = f"{self._left_out} leads to other hosts, so this process's nodes do without it"
                warnings.warn(f"The robot is simulated, and {message}.", stacklevel=1)
                return nothing
        elif clients := [text for text in users.values() if _PLAIN_CLIENT.search(text)]:
            text = _PLAIN_CLIENT.sub("SUPER_CLIENT", clients[-1])
            return nothing | {self.profile_variable: _temporary_file(text, files)}
        return {}

    def _users_profiles(self) -> dict[str, str]:
        """The text of each, without comments, in the order in which Fast DDS reads them."""
        paths = [os.environ.get(name, "") for name in self._profile_variables]
        if not os.environ.get(_SKIP_FOLDER, "").startswith("1"):
            paths.append(self.profile_in_folder)
        texts = {}
        for path in filter(None, paths):
            with suppress(OSError):  # Fast DDS reports it
                texts[path] = re.sub(r"(?s)<!--.*?-->", "", Path(path).read_text("utf-8-sig", "replace"))
        return texts

    def _spelled(self, profile: Path, files: ExitStack) -> str:
        """The path of one of our profiles, as this version reads it."""
        if not self.is_version_3:
            return str(profile)
        text = re.sub("|".join(_SPELLING_OF_3), lambda tag: _SPELLING_OF_3[tag[0]], profile.read_text())
        return _temporary_file(text, files)


def _temporary_file(text: str, files: ExitStack) -> str:
    path = Path(files.enter_context(tempfile.TemporaryDirectory(prefix="rtrl-")), "profile.xml")
    path.write_text(text, "utf-8")
    return str(path)


def _has_nodes() -> bool:
    """Whether the user's code has started Fast DDS. On Humble its threads have no names."""
    for thread in thread_ids():
        with suppress(OSError):
            if Path(f"/proc/self/task/{thread}/comm").read_bytes().startswith(b"dds."):
                return True
    return release.IS_HUMBLE and rclpy.ok()


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep the threads that start meanwhile from running before this one is done.

    Fast DDS announces a new participant before it listens. On one host the robot's only answer
    mostly comes in between and is dropped, and discovery then waits up to 3 s for the next.
    """
    cpus, policy, priority = os.sched_getaffinity(0), os.sched_getscheduler(0), os.sched_getparam(0)
    older = thread_ids()
    with suppress(PermissionError):
        os.sched_setaffinity(0, {random.SystemRandom().choice(list(cpus))})
        # Not a real-time policy, which would be surer: Fast DDS spins on its threads, and would never end.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        for thread in (*thread_ids() - older, 0):
            with suppress(ProcessLookupError, PermissionError):
                os.sched_setaffinity(thread, cpus)
                os.sched_setscheduler(thread, policy, priority)
