<!-- The arm with a gripper, a 4 cm cube on the table, and a camera that faces the arm. -->
<mujoco model="pick">
  <asset>
    <model name="tool" file="gripper.xml"/>
  </asset>
  <include file="arm.xml"/>
  <worldbody>
    <camera name="front" pos="0.95 0 0.4" xyaxes="0 1 0 -0.6 0 0.8" fovy="50"/>
    <body name="cube" pos="0.5 0 0.02">
      <freejoint name="cube"/>
      <geom type="box" size="0.02 0.02 0.02" mass="0.1" material="orange" conaffinity="3" friction="0.6"
            solref="0.01 1" solimp="0.95 0.99 0.001"/>
    </body>
  </worldbody>
</mujoco>
