<!-- A Create 2 in an arena of 1.2 m by 1 m. -->
<mujoco model="create">
  <include file="robot.xml"/>
  <worldbody>
    <camera name="view" pos="-0.25 -1.1 1.75" xyaxes="1 -0.22 0 0.19 0.84 0.55" fovy="36"/>
    <geom type="plane" size="0.6 0.5 1.2" material="floor"/>
    <geom class="wall" pos="0.62 0 0.06" size="0.02 0.54 0.06"/>
    <geom class="wall" pos="-0.62 0 0.06" size="0.02 0.54 0.06"/>
    <geom class="wall" pos="0 0.52 0.06" size="0.6 0.02 0.06"/>
    <geom class="wall" pos="0 -0.52 0.06" size="0.6 0.02 0.06"/>
    <site name="dock" type="box" pos="0.6 0 0.065" size="0.01 0.06 0.065" material="target"/>
    <geom type="box" pos="0.54 0 0.003" size="0.06 0.06 0.003" material="dark"/>
  </worldbody>
</mujoco>
