<robot name="mock">
  <link name="base_link"/> <link name="upper_arm"/> <link name="forearm"/> <link name="tool0"/>
  <link name="fingertip"/> <link name="left_wheel"/> <link name="right_wheel"/>
  <joint name="shoulder" type="revolute">
    <parent link="base_link"/> <child link="upper_arm"/> <axis xyz="0 0 1"/>
    <limit lower="-60" upper="60" effort="10" velocity="2"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/> <child link="forearm"/> <origin xyz="0.3 0 0"/> <axis xyz="0 0 1"/>
    <limit lower="-60" upper="60" effort="10" velocity="2"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="forearm"/> <child link="tool0"/> <origin xyz="0.3 0 0"/>
  </joint>
  <joint name="finger" type="prismatic">
    <parent link="tool0"/> <child link="fingertip"/> <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" effort="10" velocity="1"/>
  </joint>
  <joint name="left" type="continuous"><parent link="base_link"/> <child link="left_wheel"/></joint>
  <joint name="right" type="continuous"><parent link="base_link"/> <child link="right_wheel"/></joint>

  <ros2_control name="arm" type="system">
    <hardware><plugin>mock_components/GenericSystem</plugin> <param name="calculate_dynamics">true</param></hardware>
    <joint name="shoulder">
      <command_interface name="position"/> <command_interface name="velocity"/>
      <state_interface name="position"><param name="initial_value">1.0</param></state_interface>
      <state_interface name="velocity"><param name="initial_value">0</param></state_interface>
    </joint>
    <joint name="elbow">
      <command_interface name="position"/> <command_interface name="velocity"/>
      <state_interface name="position"><param name="initial_value">-1.0</param></state_interface>
      <state_interface name="velocity"><param name="initial_value">0</param></state_interface>
    </joint>
  </ros2_control>
  <ros2_control name="hand" type="system">
    <hardware><plugin>mock_components/GenericSystem</plugin></hardware>
    <joint name="finger">
      <command_interface name="position"/>
      <state_interface name="position"><param name="initial_value">0</param></state_interface>
      <state_interface name="velocity"><param name="initial_value">0</param></state_interface>
    </joint>
  </ros2_control>
  <ros2_control name="wheels" type="system">
    <hardware><plugin>mock_components/GenericSystem</plugin> <param name="calculate_dynamics">true</param></hardware>
    <joint name="left">
      <command_interface name="velocity"/>
      <state_interface name="position"><param name="initial_value">0</param></state_interface>
      <state_interface name="velocity"><param name="initial_value">0</param></state_interface>
    </joint>
    <joint name="right">
      <command_interface name="velocity"/>
      <state_interface name="position"><param name="initial_value">0</param></state_interface>
      <state_interface name="velocity"><param name="initial_value">0</param></state_interface>
    </joint>
  </ros2_control>
</robot>
