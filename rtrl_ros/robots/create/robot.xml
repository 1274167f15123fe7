<!-- A Create 2. It slides in the plane under three velocity servos, which stand in for its wheels:
     forward, sideways (always zero: the tyres' grip) and turning. -->
<mujoco>
  <include file="../scene.xml"/>
  <option timestep="0.005" integrator="implicitfast" gravity="0 0 0"/>
  <default>
    <geom contype="0" conaffinity="0" condim="1" mass="0"/>
    <default class="wall">
      <geom type="box" contype="1" group="1" rgba="0.85 0.76 0.6 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base" pos="0 0 0.05">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading" axis="0 0 1"/>
      <site name="axle" size="0.001"/>
      <!-- Unseen. Against a wall a sphere is as good as a disc, and makes just one contact. -->
      <geom name="hull" size="0.17" conaffinity="1" group="3"/>
      <geom type="cylinder" size="0.17 0.035" mass="3.5" material="dark"/>
      <geom type="cylinder" pos="-0.01 0 0.035" size="0.13 0.002" material="blue"/>
      <geom type="cylinder" pos="0.15 0 0.04" size="0.014 0.01" material="orange"/>
    </body>
  </worldbody>
  <actuator>
    <velocity site="axle" gear="1 0 0 0 0 0" kv="100" forcerange="-10 10"/>
    <velocity site="axle" gear="0 1 0 0 0 0" kv="300"/>
    <velocity site="axle" gear="0 0 0 0 0 1" kv="1.5" forcerange="-1.2 1.2"/>
  </actuator>
</mujoco>
