# Lift a cube from a random place on the table, with a UR5e arm and a gripper.
dt: 0.1
episode_steps: 100
urdf: ur5e.urdf
simulator: rtrl_ros.robots.ur5e.simulator:PickCell
agent: rtrl_ros.robots.ur5e.controller:pick

sensors:
  arm:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: &joints [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
    fields: [position]
  hand:  # metres that each finger has closed
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: [tool_finger_joint]
    fields: [position]
  cube:
    topic: cube/pose
    type: geometry_msgs/msg/PoseStamped
    fields: [pose.position]

actuators:
  arm:
    topic: scaled_joint_trajectory_controller/joint_trajectory
    type: trajectory_msgs/msg/JointTrajectory
    joints: *joints
    low: [-1.2, -2.2, 1.0, -3.0, -2.0, -1.2]
    high: [0.6, -0.7, 2.7, -1.2, -1.1, 0.6]
    max_rate: 0.8
    stop: {hold: arm.position}
  hand:
    topic: gripper_controller/commands
    type: std_msgs/msg/Float64MultiArray
    fields: [data]
    values: [0, 0.04]  # open, closed
    stop: keep

signals:
  tool: {link: tcp, joints: arm.position}
  gap: {difference: [cube.pose.position, tool.position]}

observation:
  - tool.position
  - hand.position
  - last_action
  - gap

action:
  move:
    cartesian: tool
    actuator: arm
    step: {x: 0.01, y: 0.01, z: 0.01}
    box: {low: [0.36, -0.19, 0.015], high: [0.64, 0.19, 0.18]}
  grip: {actuator: hand, offset: 0.02, scale: 0.02}  # -1 opens, 1 closes

ends:
  lifted: {value: "cube.pose.position[2]", above: 0.1, for: 0.2, success: true, reward: 1}

reset:
  service: move_part
  to: {arm: [-0.2699, -1.4835, 1.9784, -2.0657, -1.5708, -0.2699], hand: 0}

require:
  - {topic: io_and_status_controller/robot_program_running, type: std_msgs/msg/Bool, field: data, equals: true, state: true}

teleop:  # an Xbox pad under joy_node. Hold LB to drive. A, B and X are success, failure and discard
  topic: joy
  type: sensor_msgs/msg/Joy
  enable: "buttons[4]"
  action:
    - "axes[1]"  # x: the left stick forward
    - "axes[0]"  # y: the left stick to the left
    - "axes[4]"  # z: the right stick forward
    - {value: "buttons[5]", toggle: true}  # RB closes and opens the gripper
  success: "buttons[0]"
  failure: "buttons[1]"
  discard: "buttons[2]"
