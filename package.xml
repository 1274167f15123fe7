<?xml version="1.0"?>
<package format="3">
  <name>rtrl_ros</name>
  <version>0.1.0</version>
  <description>A live ROS 2 robot as a Gymnasium environment</description>
  <maintainer email="maintainers@rtrl-ros.invalid">rtrl_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>builtin_interfaces</depend>
  <depend>std_msgs</depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rosidl_default_runtime</exec_depend>

  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
