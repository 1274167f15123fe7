<!-- The arm with a peg, and a block 4 cm high with a hole of 26 mm through it. There is no gravity, since the real
     arm takes its tool's weight off the force that it reports. -->
<mujoco model="insert">
  <asset>
    <model name="tool" file="peg.xml"/>
  </asset>
  <include file="arm.xml"/>
  <option gravity="0 0 0"/>
  <worldbody>
    <body name="block" mocap="true" pos="0.5 0 0">
      <replicate count="12" euler="0 0 0.5235988">
        <geom type="box" pos="0.0315 0 0.02" size="0.0185 0.0134 0.02" rgba="0.25 0.65 0.4 1"/>
      </replicate>
    </body>
  </worldbody>
</mujoco>
