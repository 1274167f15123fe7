<!-- The sizes, masses, damping and motor of Gymnasium's InvertedDoublePendulum. -->
<mujoco model="double pendulum">
  <include file="../scene.xml"/>
  <option timestep="0.001">
    <flag contact="disable"/>
  </option>
  <default>
    <joint axis="0 1 0" damping="0.05"/>
    <geom type="capsule"/>
  </default>
  <worldbody>
    <camera name="view" pos="0 -3.3 0.35" xyaxes="1 0 0 0 0 1" fovy="36"/>
    <geom fromto="-1.2 0 0 1.2 0 0" size="0.02" material="metal"/>
    <body name="cart">
      <joint name="slider" type="slide" axis="1 0 0" range="-1 1" margin="0.01"/>
      <geom fromto="-0.1 0 0 0.1 0 0" size="0.1" material="dark"/>
      <body name="lower rod">
        <joint name="lower_hinge"/>
        <geom fromto="0 0 0 0 0 0.6" size="0.045" material="blue"/>
        <body name="upper rod" pos="0 0 0.6">
          <joint name="upper_hinge"/>
          <geom fromto="0 0 0 0 0 0.6" size="0.045" material="orange"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="slider" gear="500" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
