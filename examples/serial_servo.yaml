dt: 0.04
episode_steps: 50
sensors:
  servo:
    communicator: serial_servo.py:SerialServo
    options: {port: /dev/ttyUSB0}
    shape: [2]
    fields: [position, speed]
actuators:
  servo:
    communicator: serial_servo.py:SerialServo   # the same instance as the sensor's
    low: [-0.5]
    high: [0.5]
    stop: zero
reward:
  upright: {distance: servo.position, to: [0], weight: -1}
