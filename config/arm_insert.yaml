# Put a peg into a hole whose place is known only to ±5 mm, by feel, with a UR5e arm.
dt: 0.1
episode_steps: 100
urdf: ur5e.urdf
simulator: rtrl_ros.robots.ur5e.simulator:InsertCell
agent: rtrl_ros.robots.ur5e.controller:insert

sensors:
  arm:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: &joints [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
    fields: [position]
  wrist:  # in the axes of tool0
    topic: force_torque_sensor_broadcaster/wrench
    type: geometry_msgs/msg/WrenchStamped
    fields: [wrench.force, wrench.torque]

actuators:
  arm:
    topic: scaled_joint_trajectory_controller/joint_trajectory
    type: trajectory_msgs/msg/JointTrajectory
    joints: *joints
    low: [-1.2, -2.2, 1.0, -3.0, -2.0, -1.2]
    high: [0.6, -0.7, 2.7, -1.2, -1.1, 0.6]
    max_rate: 0.8
    stop: {hold: arm.position}

signals:
  tool: {link: tcp, joints: arm.position}
  force: {norm: wrist.wrench.force}

observation:
  - {value: tool.position, offset: [0.5, 0, 0.04], scale: 100}  # centimetres from where the hole should be
  - {value: wrist.wrench.force, scale: 0.1}
  - wrist.wrench.torque
  - last_action

action:
  move:
    cartesian: tool
    actuator: arm
    step: {x: 0.001, y: 0.001, z: 0.003}
    box: {low: [0.488, -0.012, 0.005], high: [0.512, 0.012, 0.07]}

bounds:
  contact: {value: force, high: 30, penalty: 0, back_off: 0.2}  # with a penalty, even of 0, it terminates

ends:
  inserted: {value: "tool.position[2]", below: 0.008, success: true, reward: 1}

reset:
  service: move_part
  back_off: {value: "tool.position[2]", below: 0.03, action: [0, 0, 1], for: 0.7}  # straight out of the hole
  to: {arm: [-0.2699, -1.3544, 2.0894, -2.3057, -1.5708, -0.2699]}
  tolerance: 0.005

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
  success: "buttons[0]"
  failure: "buttons[1]"
  discard: "buttons[2]"
