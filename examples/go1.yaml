# A Unitree Go1 under MuJoCo Playground's go1_policy.onnx. docs/legged.md explains each part.
dt: 0.02
episode_steps: 3000

sensors:
  legs:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: &joints  # in the policy's order
      [FR_hip_joint, FR_thigh_joint, FR_calf_joint, FL_hip_joint, FL_thigh_joint, FL_calf_joint,
       RR_hip_joint, RR_thigh_joint, RR_calf_joint, RL_hip_joint, RL_thigh_joint, RL_calf_joint]
    fields: [position, velocity]
  imu: {topic: imu, type: sensor_msgs/msg/Imu, fields: [orientation, angular_velocity]}
  base: {topic: odom, type: nav_msgs/msg/Odometry, fields: [twist.twist.linear]}
  command:
    topic: cmd_vel
    type: geometry_msgs/msg/Twist
    fields: [linear.x, linear.y, angular.z]
    event: {initial: [0, 0, 0]}

actuators:
  legs:
    topic: legs/commands
    type: std_msgs/msg/Float64MultiArray
    fields: [data]
    joints: *joints
    low: [-0.86, -0.68, -2.81, -0.86, -0.68, -2.81, -0.86, -0.68, -2.81, -0.86, -0.68, -2.81]
    high: [0.86, 4.5, -0.89, 0.86, 4.5, -0.89, 0.86, 4.5, -0.89, 0.86, 4.5, -0.89]
    max_rate: 50
    stop: {hold: legs.position}
    falls: {}

signals:
  down: {gravity: imu.orientation}

observation:
  - base.twist.twist.linear
  - imu.angular_velocity
  - down
  - value: legs.position
    offset: &pose [0.1, 0.9, -1.8, -0.1, 0.9, -1.8, 0.1, 0.9, -1.8, -0.1, 0.9, -1.8]
  - legs.velocity
  - last_action
  - command

action:
  legs: {actuator: legs, offset: *pose, scale: 0.5}

bounds:
  fallen: {value: "down[2]", high: -0.7, fatal: true}  # tilted by more than 45°

reset: {to: {legs: *pose}, speed: 1, tolerance: 0.3}
