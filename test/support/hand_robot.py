"""A supervisor that is handed the time and the bytes, with one sensor and one actuator."""

from sensor_msgs.msg import JointState

from rtrl_ros.config import load_config
from rtrl_ros.core.clock import ns
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.env.build import checked_layouts
from rtrl_ros.ros.codec import make_decoder, serialize
from rtrl_ros.safety.actuator import Output
from rtrl_ros.safety.sensor_monitor import SensorMonitor
from rtrl_ros.safety.supervisor import Supervisor

HOLD = {"stop": {"hold": "arm.position"}, "max_rate": 1.0}
BOUNDS = {"bounds": {"position": {"low": -1, "high": 1}}}
TAKEOVER = {"takeover": {"topic": "joy", "timeout": 0.25}}


class HandOutput(Output):
    """The test says what has arrived."""

    def __init__(self):
        self.sent, self.matched, self.heard, self.confirms_promptly = [], True, 0, True

    def send(self, values):
        self.sent.append(list(values))

    def is_matched(self):
        return self.matched

    def heard_ns(self):
        return self.heard


def task(sensor=(), actuator=(), **actuators):
    state = {"topic": "s", "type": "sensor_msgs/JointState", "joints": ["a", "b"], **dict(sensor)}
    command = {"topic": "c", "type": "std_msgs/Float64MultiArray", "low": [-1, -2], "high": [1, 2]}
    actuators = {"arm": command | {"stop": "zero"} | dict(actuator), **actuators}
    return load_config({"dt": 0.02, "sensors": {"arm": state}, "actuators": actuators})


class robot:
    """It begins in an episode."""

    def __init__(self, sensor=(), actuator=(), **actuators):
        self.config = config = task(sensor, actuator, **actuators)
        buffer = make_buffer(config, "arm", checked_layouts(config)["arm"])
        self.monitor = SensorMonitor(config, "arm", make_decoder(config, "arm"), buffer)
        self.outputs, self.events = {name: HandOutput() for name in config.actuators}, []
        self.supervisor = Supervisor(
            config, [self.monitor], self.outputs, announce=lambda *event: self.events.append(event)
        )
        self.actuator, self.output = self.supervisor.actuators[0], self.outputs["arm"]
        self.sent = self.output.sent
        self.reset(0)
        self.supervisor.begin_episode(0)

    def reset(self, at_s):
        """Up to the Task's own part. Returns whether the robot is out of bounds."""
        self.supervisor.disconnect(ns(at_s))
        is_outside = self.supervisor.relax_bounds()
        self.supervisor.begin_reset(ns(at_s))
        return is_outside

    def sense(self, at_s, **positions):
        self.monitor.receive(
            serialize(JointState(name=list(positions), position=positions.values())), ns(at_s)
        )
        self.supervisor.check_samples(ns(at_s))
