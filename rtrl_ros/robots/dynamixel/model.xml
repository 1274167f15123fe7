<!-- An MX-64 in current mode, lying on its back, with a pointer on its horn. The rotor's inertia and the
     gearbox's friction are plausible for the type, not measured. -->
<mujoco model="dynamixel">
  <include file="../scene.xml"/>
  <option timestep="0.002">
    <flag contact="disable"/>
  </option>
  <worldbody>
    <camera name="view" pos="0.2 0 0.27" xyaxes="0 1 0 -0.8 0 0.6" fovy="36"/>
    <camera name="webcam" pos="0.02 0 0.3" xyaxes="0 1 0 -1 0 0" fovy="45"/>
    <geom type="plane" size="0.4 0.4 0.8" material="floor"/>
    <geom type="box" pos="-0.0175 0 0.0205" size="0.0305 0.02 0.0205" material="dark"/>
    <body name="horn" pos="0 0 0.044">
      <joint name="joint1" axis="0 0 1" armature="0.012" damping="0.09" frictionloss="0.05"/>
      <geom type="cylinder" size="0.014 0.003" material="metal"/>
      <geom type="capsule" fromto="0 0 0.007 0.075 0 0.007" size="0.007" material="orange"/>
    </body>
    <body name="target" mocap="true" pos="0 0 -1">
      <geom size="0.008" material="target"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="joint1" ctrlrange="-6 6"/>
  </actuator>
</mujoco>
