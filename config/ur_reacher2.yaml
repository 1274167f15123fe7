# Reach a point in a plane with two joints of a UR5 arm.
dt: 0.04
episode_steps: 100
task: rtrl_ros.robots.ur5.task:Reacher
simulator: rtrl_ros.robots.ur5.simulator:UR5
agent: rtrl_ros.robots.ur5.controller:Reach
params:
  home: [1.587, -2.4, 1.5, -0.718, 1.637, 1.009]
  joints: [1, 2]  # that the agent moves
  axes: [1, 2]  # in which the distance counts

sensors:
  arm:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
    fields: [position, velocity]
    bounds:
      fingertip:  # metres, in base_link
        function: rtrl_ros.robots.ur5.kinematics:sample_fingertip
        low: [-0.2, -0.3, 0.5]
        high: [0.2, 0.4, 1.0]
      position:
        low: [0.52, -3.14, -2.09, -2.09, 0.52, 0]
        high: [2.62, -1.05, 2.27, 0.52, 2.62, 3.14]

actuators:
  arm:
    topic: forward_velocity_controller/commands
    type: std_msgs/msg/Float64MultiArray
    fields: [data]
    low: [-0.3, -0.3, -0.3, -0.3, -0.3, -0.3]
    high: [0.3, 0.3, 0.3, 0.3, 0.3, 0.3]
    max_rate: 1.4
    stop: zero

require:
  - {topic: io_and_status_controller/robot_program_running, type: std_msgs/msg/Bool, field: data, equals: true, state: true}
