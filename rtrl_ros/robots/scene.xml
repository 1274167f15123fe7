<!-- The look that all the robots share. No shadows: pictures are often drawn without a GPU. -->
<mujoco>
  <compiler angle="radian"/>
  <visual>
    <quality shadowsize="0" numslices="24" numstacks="8"/>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.4 0.4 0.4" specular="0.05 0.05 0.05"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.95 0.96 0.98" rgb2="0.95 0.96 0.98" width="8" height="48"/>
    <material name="floor" rgba="0.8 0.82 0.85 1" specular="0"/>
    <material name="metal" rgba="0.7 0.72 0.75 1"/>
    <material name="dark" rgba="0.17 0.18 0.2 1"/>
    <material name="blue" rgba="0.3 0.58 0.82 1"/>
    <material name="orange" rgba="0.95 0.55 0.12 1"/>
    <material name="target" rgba="0.15 0.75 0.3 0.8"/>
  </asset>
  <worldbody>
    <light directional="true" dir="-0.3 0.4 -1" diffuse="0.35 0.35 0.35" castshadow="false"/>
  </worldbody>
</mujoco>
