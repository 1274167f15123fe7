"""Zenoh. It ignores the discovery range, and its nodes find one another through a router."""

from types import MappingProxyType

from rtrl_ros.ros.middleware.base import Middleware

_WITHOUT_A_ROUTER = (
    'mode="peer"',
    "connect/endpoints=[]",
    'listen/endpoints=["tcp/127.0.0.1:0"]',
    "scouting/multicast/enabled=true",
    'scouting/multicast/interface="lo"',
    'scouting/multicast/autoconnect={router:[],peer:["peer"]}',
)


class Zenoh(Middleware):
    stamps_arrivals = False  # it has given the sender's time, in a format of its own
    acknowledges = False  # it always says yes
    local_discovery = MappingProxyType(
        {"ZENOH_CONFIG_OVERRIDE": ";".join(_WITHOUT_A_ROUTER), "ZENOH_ROUTER_CHECK_ATTEMPTS": "-1"}
    )

    def participant_of(self, gid: bytes) -> bytes:
        return b""  # each GID is a hash of its own

    def go_between(self) -> str:
        return "the Zenoh router"
