# Turn a Dynamixel servo to a target angle, seeing it through a camera.
dt: 0.04
episode_steps: 50
task: rtrl_ros.robots.dynamixel.task:CameraReacher
simulator: rtrl_ros.robots.dynamixel.simulator:ServoWithCamera
agent: rtrl_ros.robots.dynamixel.controller:ReachBySight
params:
  target_range: 1.31  # targets lie within this many radians of the centre
  free_range: 1.57  # farther out, the Task pushes the servo back

sensors:
  servo:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: [joint1]
    fields: [position, velocity]
    bounds:
      position: {low: -2.8, high: 2.8}
  camera:
    topic: image_raw
    type: sensor_msgs/msg/Image
    shape: [48, 64, 3]
    timeout: 1.0  # a camera drops frames on a busy computer

actuators:
  servo:
    topic: forward_effort_controller/commands
    type: std_msgs/msg/Float64MultiArray
    fields: [data]
    low: [-0.6]  # N·m
    high: [0.6]
    stop: zero
