# Drive an iRobot Create 2 onto its charging dock.
dt: 0.045
episode_steps: 666
task: rtrl_ros.robots.create.task:Docker
simulator: rtrl_ros.robots.create.simulator:Create
agent: rtrl_ros.robots.create.controller:Dock
params:
  start_within: [0.2, 0.15, 0.6]  # the simulated robot's x, y and heading, from the centre facing the dock

sensors:
  base:
    topic: odom
    type: nav_msgs/msg/Odometry
    fields:
      - twist.twist.linear.x
      - pose.pose.position.x  # the pose is only drawn
      - pose.pose.position.y
      - pose.pose.orientation.z
      - pose.pose.orientation.w
  bumper:
    topic: bumper
    type: std_msgs/msg/UInt16MultiArray
    fields: [data]
    shape: [8]
    # The real driver has a type of its own. For it, use these in place of the three lines above:
    # type: create_msgs/msg/Bumper
    # fields: [is_left_pressed, is_right_pressed, light_signal_left, light_signal_front_left,
    #          light_signal_center_left, light_signal_center_right, light_signal_front_right, light_signal_right]
  beams:
    topic: ir_omni
    type: std_msgs/msg/UInt16
    fields: [data]
    window: 21  # observed as three averages, of 7 samples each
  battery:
    topic: battery/current
    type: std_msgs/msg/Float32
    fields: [data]

actuators:
  base:
    topic: cmd_vel
    type: geometry_msgs/msg/Twist
    fields: [linear.x, angular.z]
    low: [-0.15, -1.28]  # wheels at up to 150 mm/s
    high: [0.15, 1.28]
