<!-- The UR5's published Denavit-Hartenberg lengths, link masses and torque limits, in base_link.
     Stiff velocity servos and gravity compensation stand in for the arm's own controller. -->
<mujoco model="ur5">
  <include file="../scene.xml"/>
  <option timestep="0.002" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <default>
    <joint axis="0 1 0" armature="3"/>
    <geom type="cylinder" mass="0" material="blue"/>
    <velocity kv="1000" ctrlrange="-3.14 3.14" forcerange="-150 150"/>
    <default class="wrist">
      <joint armature="0.3"/>
      <velocity kv="100" forcerange="-28 28"/>
    </default>
  </default>
  <worldbody>
    <camera name="view" pos="2 0.6 0.95" xyaxes="-0.3 1 0 -0.2 -0.06 1" fovy="35"/>
    <geom type="plane" size="0.7 0.7 1.4" material="floor"/>
    <geom fromto="0 0 0 0 0 0.024" size="0.075" material="dark"/>
    <body name="shoulder" pos="0 0 0.089159" gravcomp="1">
      <joint name="shoulder_pan_joint" axis="0 0 1"/>
      <geom fromto="0 0 -0.065 0 0 0.068" size="0.06" mass="3.7"/>
      <body name="upper arm" gravcomp="1">
        <joint name="shoulder_lift_joint"/>
        <geom fromto="0 0.03 0 0 0.2 0" size="0.058"/>
        <geom fromto="0 0.136 0 0.425 0.136 0" size="0.043" mass="8.393" material="metal"/>
        <geom fromto="0.425 0.07 0 0.425 0.2 0" size="0.058"/>
        <body name="forearm" pos="0.425 0 0" gravcomp="1">
          <joint name="elbow_joint"/>
          <geom fromto="0 -0.03 0 0 0.07 0" size="0.052" material="metal"/>
          <geom fromto="0 0.016 0 0.39225 0.016 0" size="0.036" mass="2.33" material="metal"/>
          <geom fromto="0.39225 -0.04 0 0.39225 0.07 0" size="0.039"/>
          <body name="wrist 1" pos="0.39225 0.10915 0" childclass="wrist" gravcomp="1">
            <joint name="wrist_1_joint"/>
            <geom fromto="0 0 0.055 0 0 -0.057" size="0.039" mass="1.219"/>
            <body name="wrist 2" pos="0 0 -0.09465" gravcomp="1">
              <joint name="wrist_2_joint" axis="0 0 -1"/>
              <geom fromto="0 -0.055 0 0 0.047 0" size="0.039" mass="1.219"/>
              <body name="wrist 3" pos="0 0.0823 0" gravcomp="1">
                <joint name="wrist_3_joint"/>
                <geom fromto="0 -0.035 0 0 -0.005 0" size="0.033" mass="0.1879" material="metal"/>
                <site name="fingertip" size="0.02" material="orange"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="target" mocap="true" pos="0 0 -9">
      <geom type="sphere" size="0.03" material="target"/>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="shoulder_pan_joint"/>
    <velocity joint="shoulder_lift_joint"/>
    <velocity joint="elbow_joint"/>
    <velocity joint="wrist_1_joint" class="wrist"/>
    <velocity joint="wrist_2_joint" class="wrist"/>
    <velocity joint="wrist_3_joint" class="wrist"/>
  </actuator>
</mujoco>
