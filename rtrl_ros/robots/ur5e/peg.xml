<!-- A round-nosed peg of 25 mm, in a sprung holder behind the force sensor. The holder gives 1 mm for each 2 N along
     the peg and each 12 N across it. -->
<mujoco>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic"/>
  <worldbody>
    <body name="tool">
      <site name="sensor" group="3"/>
      <geom type="cylinder" fromto="0 0 0 0 0 0.07" size="0.028" mass="0.3" rgba="0.17 0.18 0.2 1"
            contype="0" conaffinity="0"/>
      <body name="peg">
        <joint type="slide" axis="1 0 0" stiffness="12000" damping="80"/>
        <joint type="slide" axis="0 1 0" stiffness="12000" damping="80"/>
        <joint type="slide" axis="0 0 1" stiffness="2000" damping="40"/>
        <geom type="capsule" fromto="0 0 0.06 0 0 0.1375" size="0.0125" mass="0.3" rgba="0.95 0.55 0.12 1"
              friction="0.2" priority="1" solref="0.01 1" solimp="0.99 0.999 0.001"/>
      </body>
    </body>
  </worldbody>
  <sensor>
    <force site="sensor"/>
    <torque site="sensor"/>
  </sensor>
</mujoco>
