<!-- A Create 2 in a room of 4 m by 4 m, with eight pillars. A gap is the bumper's travel,
     which keeps it pressed while the robot stands against something. -->
<mujoco model="room">
  <include file="robot.xml"/>
  <default>
    <default class="pillar">
      <geom type="cylinder" size="0.08 0.15" contype="1" group="1" material="orange" margin="0.003" gap="0.003"/>
    </default>
  </default>
  <worldbody>
    <camera name="view" pos="0 -4.6 6" xyaxes="1 0 0 0 0.81 0.59" fovy="32"/>
    <geom type="plane" size="2 2 4" material="floor"/>
    <replicate count="4" euler="0 0 1.5707963">
      <geom class="wall" pos="2.02 0 0.1" size="0.02 2.04 0.1" margin="0.003" gap="0.003"/>
    </replicate>
    <site name="dock" type="box" pos="2 0 0.065" size="0.01 0.06 0.065" material="dark"/>
    <body name="pillars" childclass="pillar" pos="0 0 0.15">
      <geom pos="-1.1 -1.0 0"/>
      <geom pos="0.1 -1.15 0"/>
      <geom pos="1.15 -0.8 0"/>
      <geom pos="-0.5 -0.1 0"/>
      <geom pos="0.55 0.1 0"/>
      <geom pos="-1.15 0.85 0"/>
      <geom pos="-0.05 1.05 0"/>
      <geom pos="1.1 1.05 0"/>
    </body>
    <body name="target" mocap="true" pos="0 0 -9">
      <geom type="cylinder" size="0.35 0.002" material="target"/>
    </body>
  </worldbody>
</mujoco>
