# Balance a double pendulum on a cart.
dt: 0.01
episode_steps: 200
task: rtrl_ros.robots.pendulum.task:Balance
simulator: rtrl_ros.robots.pendulum.simulator:Pendulum
agent: rtrl_ros.robots.pendulum.controller:Regulator
sync: rod

sensors:
  cart:
    topic: cart/joint_states
    type: sensor_msgs/msg/JointState
    joints: [slider]
    fields: [position, velocity, effort]
  rod:
    topic: rod/joint_states
    type: sensor_msgs/msg/JointState
    joints: [lower_hinge, upper_hinge]
    fields: [position, velocity, effort]

actuators:
  cart:
    topic: cart/commands
    type: std_msgs/msg/Float64MultiArray
    fields: [data]
    low: [-1]  # of the motor's 500 N
    high: [1]
    stop: zero

reset: {service: stand_up}
