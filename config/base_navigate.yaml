# Drive a Create 2 with a lidar to a random goal, among pillars.
dt: 0.1
episode_steps: 200
simulator: rtrl_ros.robots.create.simulator:CreateWithLidar
agent: rtrl_ros.robots.create.controller:navigate

sensors:
  base:
    topic: odom
    type: nav_msgs/msg/Odometry
    fields: [pose.pose, twist.twist.linear.x, twist.twist.angular.z]
  lidar:
    topic: scan
    type: sensor_msgs/msg/LaserScan
    shape: [12]  # the nearest return in each 30°
    range_max: 0.8  # what lies farther only distracts a learner
  bumper:
    topic: bumper
    type: std_msgs/msg/UInt16MultiArray
    fields: ["data[0]", "data[1]"]
    # The real driver has a type of its own. For it, use these in place of the two lines above:
    # type: create_msgs/msg/Bumper
    # fields: [is_left_pressed, is_right_pressed]

actuators:
  base:
    topic: cmd_vel
    type: geometry_msgs/msg/Twist
    fields: [linear.x, angular.z]
    low: [-0.15, -2]
    high: [0.5, 2]

signals:
  goal: {random: {low: [-1.6, -1.6], high: [1.6, 1.6]}}  # in the odometry's frame
  to_goal: {of: goal, in: base.pose.pose}  # metres ahead, and to the left
  distance: {norm: to_goal}

observation:
  - to_goal
  - base.twist.twist.linear.x
  - base.twist.twist.angular.z
  - lidar

reward:
  closer: {progress: distance}

ends:
  bumped: {value: bumper, above: 0.5, reward: -2}
  arrived: {value: distance, below: 0.35, success: true, reward: 2}

reset:
  back_off: {value: bumper, above: 0.5, action: [-0.15, 0], for: 1}

teleop:  # an Xbox pad under joy_node. Hold LB to drive. A, B and X are success, failure and discard
  topic: joy
  type: sensor_msgs/msg/Joy
  enable: "buttons[4]"
  action:
    - {value: "axes[1]", scale: 0.5}  # the left stick forward
    - {value: "axes[0]", scale: 2}  # and to the left
  success: "buttons[0]"
  failure: "buttons[1]"
  discard: "buttons[2]"
