/**/controller_manager:
  ros__parameters:
    update_rate: 50
    joint_state_broadcaster: {type: joint_state_broadcaster/JointStateBroadcaster}
    position: {type: forward_command_controller/ForwardCommandController}
    velocity: {type: velocity_controllers/JointGroupVelocityController}
    forward_velocity: {type: forward_command_controller/ForwardCommandController}
    trajectory: {type: joint_trajectory_controller/JointTrajectoryController}
    gripper: {type: position_controllers/GripperActionController}
    base: {type: diff_drive_controller/DiffDriveController}
/**/position:
  ros__parameters: {joints: [shoulder, elbow], interface_name: position}
/**/velocity:
  ros__parameters: {joints: [shoulder, elbow]}
/**/forward_velocity:
  ros__parameters: {joints: [shoulder, elbow], interface_name: velocity}
/**/trajectory:
  ros__parameters: {joints: [shoulder, elbow], command_interfaces: [position], state_interfaces: [position, velocity]}
/**/gripper:
  ros__parameters: {joint: finger}
/**/base:
  ros__parameters: {left_wheel_names: [left], right_wheel_names: [right], wheel_separation: 0.3, wheel_radius: 0.05}
