# Drive an iRobot Create 2 forward without touching a wall.
dt: 0.15
episode_steps: 600
task: rtrl_ros.robots.create.task:Mover
simulator: rtrl_ros.robots.create.simulator:Create
agent: rtrl_ros.robots.create.controller:avoid_walls
params:
  start_within: [0.35, 0.25, 3.14]  # the simulated robot's x, y and heading, from the centre facing the dock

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

actuators:
  base:
    topic: cmd_vel
    type: geometry_msgs/msg/Twist
    fields: [linear.x, angular.z]
    low: [-0.15, -1.28]  # wheels at up to 150 mm/s
    high: [0.15, 1.28]
