cmake_minimum_required(VERSION 3.20)
project(rtrl_ros C CXX)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(std_msgs REQUIRED)

include(rtrl_ros/system/ros_wheels.cmake)  # changes nothing with a ROS from apt

file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces std_msgs)
ament_export_dependencies(rosidl_default_runtime)

# rosidl already calls ament_python_install_package(rtrl_ros); a second call is an error.
ament_get_python_install_dir(python_dir)
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME})
install(PROGRAMS scripts/rtrl DESTINATION lib/${PROJECT_NAME})
# File by file, so that --symlink-install links them.
file(GLOB_RECURSE modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  rtrl_ros/*.py rtrl_ros/*.yaml rtrl_ros/*.xml rtrl_ros/*.html rtrl_ros/*.css rtrl_ros/*.js)
list(FILTER modules EXCLUDE REGEX "^rtrl_ros/(msg/|__init__.py$)")
foreach(module ${modules})
  get_filename_component(folder ${module} DIRECTORY)
  install(FILES ${module} DESTINATION ${python_dir}/${folder})
endforeach()
# rosidl writes an empty __init__.py at configure time and installs it: replace it with ours.
configure_file(rtrl_ros/__init__.py rosidl_generator_py/${PROJECT_NAME}/__init__.py COPYONLY)
ament_package()
