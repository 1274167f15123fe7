"""An agent that is a plain ROS node. It turns the bundled servo to its target.

rtrl run dxl_reacher --agent ros --episodes 3 &
python examples/ros_agent.py
"""

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger

from rtrl_ros.msg import Action, Step


class Agent(Node):
    def __init__(self):
        super().__init__("agent")
        self.actions = self.create_publisher(Action, "rtrl/agent/action", 1)
        newest = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(Step, "rtrl/agent/step", self.on_step, newest)
        self.resets = self.create_client(Trigger, "rtrl/agent/reset")
        self.resets.wait_for_service()
        self.reset()

    def reset(self):
        self.resets.call_async(Trigger.Request()).add_done_callback(self.on_reset)

    def on_reset(self, future):
        if not future.result().success:
            self.get_logger().error(future.result().message)

    def on_step(self, step):
        if step.terminated or step.truncated:
            return self.reset()
        angle, target = step.observation[:2]
        torque = 1.0 * (target - angle)
        self.actions.publish(Action(run=step.run, episode=step.episode, index=step.index, action=[torque]))


if __name__ == "__main__":
    rclpy.init()
    try:
        rclpy.spin(Agent())
    except (KeyboardInterrupt, ExternalShutdownException):
        rclpy.try_shutdown()
