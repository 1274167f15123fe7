<!-- A parallel gripper, 8 cm wide when open, and a camera. One motor moves both fingers. -->
<mujoco>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic"/>
  <default>
    <default class="gripper">
      <joint type="slide" armature="1"/>
      <geom type="box" rgba="0.17 0.18 0.2 1" contype="2" conaffinity="0" solref="0.01 1" solimp="0.95 0.99 0.001"/>
    </default>
  </default>
  <worldbody>
    <body name="tool" childclass="gripper" gravcomp="1">
      <camera name="camera" pos="0 0.06 0.085" xyaxes="-1 0 0 0 0.94 0.342" fovy="80"/>
      <geom type="cylinder" fromto="0 0 0 0 0 0.06" size="0.034" mass="0.5" contype="0"/>
      <geom pos="0 0 0.075" size="0.055 0.016 0.015" mass="0.3"/>
      <body pos="0.046 0 0.125" gravcomp="1">
        <joint name="finger_joint" axis="-1 0 0"/>
        <geom size="0.006 0.011 0.035" mass="0.05" rgba="0.45 0.47 0.5 1"/>
      </body>
      <body pos="-0.046 0 0.125" gravcomp="1">
        <joint name="other_finger_joint" axis="1 0 0"/>
        <geom size="0.006 0.011 0.035" mass="0.05" rgba="0.45 0.47 0.5 1"/>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="finger_joint" joint2="other_finger_joint" solref="0.01 1"/>
  </equality>
  <actuator>
    <position joint="finger_joint" kp="1500" kv="200" ctrlrange="0 0.04"/>
  </actuator>
</mujoco>
