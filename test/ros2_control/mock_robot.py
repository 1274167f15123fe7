"""The real ros2_control on mock hardware: a two-joint arm, a gripper and a base."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
from ament_index_python import get_package_prefix
from builtin_interfaces.msg import Duration
from controller_manager_msgs import srv
from lifecycle_msgs.msg import State
from pytest import approx
from rclpy.time import Time
from rig import LATCHED, Rig, wait_for
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

HERE = Path(__file__).parent
ARM, WHEELS = ["shoulder", "elbow"], ["left", "right"]
_FORWARD = {"type": "std_msgs/Float64MultiArray", "joints": ARM}
_SPEEDS = _FORWARD | {"low": [-0.5, -0.5], "high": [0.5, 0.5], "stop": "zero"}
_POSITIONS = {"low": [-50, -50], "high": [50, 50], "max_rate": 0.5, "stop": {"hold": "arm.position"}}
ACTUATORS = {
    "velocity": _SPEEDS | {"topic": "velocity/commands"},
    "forward_velocity": _SPEEDS | {"topic": "forward_velocity/commands"},
    "position": _FORWARD | _POSITIONS | {"topic": "position/commands"},
    "trajectory": _POSITIONS
    | {"topic": "trajectory/joint_trajectory", "type": "trajectory_msgs/JointTrajectory", "joints": ARM},
    "gripper": {"action": "gripper/gripper_cmd", "type": "control_msgs/GripperCommand", "stop": "keep"}
    | {"fields": "command.position", "low": 0, "high": 0.03},
    "base": {"topic": "base/cmd_vel", "type": "geometry_msgs/TwistStamped"}
    | {"fields": "linear.x", "low": -0.2, "high": 0.2},
}


class FullSpeed:
    """An agent."""

    def __init__(self, env):
        self.action = env.action_space.high

    def __call__(self, observation):
        return self.action


class MockRobot(Rig):
    def __init__(self, folder, *active, inactive=(), clock_behind_s=0):
        super().__init__()
        self.folder, self._processes = folder, []
        self.publisher("robot_description", String, LATCHED).publish(
            String(data=(HERE / "robot.urdf").read_text())
        )
        self.states = self.listen("joint_states", JointState)
        program = Path(get_package_prefix("controller_manager"), "lib/controller_manager/ros2_control_node")
        arguments = ["--params-file", HERE / "controllers.yaml", "-r", f"__ns:={self.namespace}"]
        if clock_behind_s:
            behind_ns = round(clock_behind_s * 1e9)
            self.stream(
                "own_time",
                Clock,
                lambda _: Clock(clock=Time(nanoseconds=time.time_ns() - behind_ns).to_msg()),
            )
            arguments += ["-p", "use_sim_time:=true", "-r", f"/clock:={self.namespace}/own_time"]
        self._processes.append(psutil.Popen([program, "--ros-args", *arguments]))
        try:
            for name in ("joint_state_broadcaster", *active, *inactive):
                self._ask("load_controller", srv.LoadController, name=name)
                self._ask("configure_controller", srv.ConfigureController, name=name)
            self.switch(activate_controllers=["joint_state_broadcaster", *active])
            wait_for(lambda: self.states)
        except BaseException:
            self.close()
            raise

    def _ask(self, service, kind, **fields):
        client = self.node.create_client(kind, f"controller_manager/{service}")
        assert client.wait_for_service(60)
        future = client.call_async(kind.Request(**fields))
        wait_for(future.done, 60)
        assert future.result().ok

    def switch(self, **lists):
        self._ask("switch_controller", srv.SwitchController, strictness=2, timeout=Duration(sec=20), **lists)

    def deactivate_hardware(self, name):
        inactive = State(id=State.PRIMARY_STATE_INACTIVE)
        self._ask(
            "set_hardware_component_state", srv.SetHardwareComponentState, name=name, target_state=inactive
        )

    def task(self, *controllers, **changes):
        """The path of a task file. Its time-outs are long, so that only a test that means to trips them."""
        arm = {"topic": "joint_states", "type": "sensor_msgs/JointState", "joints": ARM, "timeout": 10}
        task = {
            "dt": 0.04,
            "namespace": self.namespace,
            "connect_timeout": 30,
            "sensors": {"arm": arm | {"fields": ["position", "velocity"]}},
            "actuators": {name: ACTUATORS[name] | {"timeout": 60} | changes for name in controllers},
        }
        (path := self.folder / "task.yaml").write_text(json.dumps(task))
        return str(path)

    def start_rtrl(self, *arguments):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-m", "rtrl_ros", *map(str, arguments)]
        self._processes.append(psutil.Popen(command, stdin=subprocess.DEVNULL, **output))
        return self._processes[-1]

    def rtrl(self, *arguments):
        """Its exit status and its output."""
        return finish(self.start_rtrl(*arguments))

    def drive(self, task, joints=ARM):
        """Starts `rtrl run`, and returns it once the robot moves."""
        began = self.positions(joints)
        run = self.start_rtrl("run", task, "--agent", f"{__file__}:FullSpeed")
        wait_for(lambda: run.poll() is not None or self.positions(joints)[0] > began[0] + 0.02, 60)
        assert run.poll() is None, finish(run)
        return run

    def push(self, publisher):
        """Leaves the arm moving."""
        began, command = self.positions(), Float64MultiArray(data=[0.5, 0.5])
        wait_for(lambda: publisher.publish(command) or self.positions() != began, poll_s=0.1)

    def positions(self, joints=ARM, back=0):
        state = self.states[-1 - back]
        return [state.position[state.name.index(joint)] for joint in joints]

    def wait_until_still(self, joints=ARM):
        """For half a second of the robot's own samples."""
        count = len(self.states) + 26
        wait_for(
            lambda: (
                len(self.states) > count
                and self.positions(joints) == approx(self.positions(joints, 25), abs=1e-3)
            )
        )

    def close(self):
        for process in reversed(self._processes):
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    each.kill()
                process.wait()
        super().close()


def finish(process):
    output = process.communicate(timeout=150)[0]
    return process.returncode, output
