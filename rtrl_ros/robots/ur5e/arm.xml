<!-- The UR5e's published Denavit-Hartenberg lengths, link masses and torque limits, in base_link. Stiff position
     servos and gravity compensation stand in for the arm's own controller. The file that includes this one names
     a model `tool`, which is mounted on the flange. -->
<mujoco>
  <include file="../scene.xml"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic"/>
  <default>
    <default class="arm">
      <joint axis="0 1 0" armature="3"/>
      <geom type="cylinder" mass="0" material="blue" contype="0" conaffinity="0"/>
      <position kp="100000" kv="1500" forcerange="-150 150"/>
      <default class="wrist">
        <joint armature="0.3"/>
        <position kp="10000" kv="150" forcerange="-28 28"/>
      </default>
    </default>
  </default>
  <worldbody>
    <camera name="view" pos="1.45 -0.75 0.75" xyaxes="0.58 0.81 0 -0.3 0.21 0.93" fovy="32"/>
    <geom name="table" type="plane" pos="0.35 0 0" size="0.55 0.5 1.2" material="floor" conaffinity="3"/>
    <geom class="arm" fromto="0 0 0 0 0 0.098" size="0.068" material="metal"/>
    <body name="shoulder" pos="0 0 0.1625" childclass="arm" gravcomp="1">
      <joint name="shoulder_pan_joint" axis="0 0 1"/>
      <geom fromto="0 0 -0.065 0 0 0.068" size="0.06" mass="3.761"/>
      <body name="upper arm" gravcomp="1">
        <joint name="shoulder_lift_joint"/>
        <geom fromto="0 0.03 0 0 0.2 0" size="0.058"/>
        <geom fromto="0 0.138 0 0.425 0.138 0" size="0.043" mass="8.058" material="metal"/>
        <geom fromto="0.425 0.07 0 0.425 0.2 0" size="0.058"/>
        <body name="forearm" pos="0.425 0 0" gravcomp="1">
          <joint name="elbow_joint"/>
          <geom fromto="0 -0.04 0 0 0.07 0" size="0.052" material="metal"/>
          <geom fromto="0 0.007 0 0.3922 0.007 0" size="0.036" mass="2.846" material="metal"/>
          <geom fromto="0.3922 -0.05 0 0.3922 0.095 0" size="0.039"/>
          <body name="wrist 1" pos="0.3922 0.1333 0" childclass="wrist" gravcomp="1">
            <joint name="wrist_1_joint"/>
            <geom fromto="0 0 0.055 0 0 -0.061" size="0.039" mass="1.37"/>
            <body name="wrist 2" pos="0 0 -0.0997" gravcomp="1">
              <joint name="wrist_2_joint" axis="0 0 -1"/>
              <geom fromto="0 -0.055 0 0 0.05 0" size="0.039" mass="1.3"/>
              <body name="wrist 3" pos="0 0.0996 0" gravcomp="1">
                <joint name="wrist_3_joint"/>
                <geom fromto="0 -0.05 0 0 0 0" size="0.036" mass="0.365" material="metal"/>
                <frame xyaxes="-1 0 0 0 0 1">
                  <site name="tcp" pos="0 0 0.15" group="3"/>
                  <attach model="tool" body="tool" prefix="tool_"/>
                </frame>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder_pan_joint" class="arm"/>
    <position joint="shoulder_lift_joint" class="arm"/>
    <position joint="elbow_joint" class="arm"/>
    <position joint="wrist_1_joint" class="wrist"/>
    <position joint="wrist_2_joint" class="wrist"/>
    <position joint="wrist_3_joint" class="wrist"/>
  </actuator>
</mujoco>
