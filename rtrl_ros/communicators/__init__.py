"""The process that owns the robot's topics. Other packages import only its `protocol`."""
