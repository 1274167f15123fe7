"""One joint under a velocity controller, on plain Cyclone DDS. It prints each command that differs.

With --as-humble it has the enclave and the topics of a ROS node, and like Humble gives no type hashes.
"""

import os
import select
import sys
from dataclasses import dataclass

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

ON_THIS_HOST = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces><AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>30</MaxAutoParticipantIndex>
  <SPDPInterval>500ms</SPDPInterval><Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
<!-- Cyclone rejects the type objects of Fast DDS 3. So it matches by name, as its RMW does. -->
<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>
"""
STEP_S = 0.01


@dataclass
class JointState(IdlStruct, typename="sensor_msgs::msg::dds_::JointState_"):
    sec: types.int32
    nanosec: types.uint32
    frame_id: str
    name: types.sequence[str]
    position: types.sequence[types.float64]
    velocity: types.sequence[types.float64]
    effort: types.sequence[types.float64]


@dataclass
class Float64(IdlStruct, typename="std_msgs::msg::dds_::Float64_"):
    data: types.float64


def main(namespace, *options):
    domain_id = int(os.environ["ROS_DOMAIN_ID"])
    as_humble = "--as-humble" in options
    _domain = Domain(domain_id, ON_THIS_HOST)
    participant = DomainParticipant(domain_id, Qos(Policy.Userdata(b"enclave=/;")) if as_humble else None)
    qos = Qos(Policy.Reliability.Reliable(10**8), Policy.History.KeepLast(100))

    def end(kind, name, message):
        return kind(participant, Topic(participant, f"rt{name}", message), qos)

    usual = ("/rosout", "/parameter_events") if as_humble else ()
    _kept = [end(DataWriter, name, Float64) for name in usual]
    states = end(DataWriter, f"{namespace}/joint_states", JointState)
    commands = end(DataReader, f"{namespace}/command", Float64)
    position = velocity = 0.0
    while not select.select([sys.stdin], [], [], STEP_S)[0]:
        for command in commands.take(100):
            if isinstance(command, Float64) and command.data != velocity:
                print(velocity := command.data, flush=True)
        position += velocity * STEP_S
        states.write(JointState(0, 0, "", ["joint"], [position], [velocity], []))


if __name__ == "__main__":
    main(*sys.argv[1:])
