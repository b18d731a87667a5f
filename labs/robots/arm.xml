<!-- A five-joint arm with a parallel gripper, a cube, and a pad to put it on. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <!-- Elliptic cones with a high impratio keep a held object from creeping out of the fingers. -->
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <quality shadowsize="2048"/>
  </visual>

  <default>
    <default class="arm">
      <joint axis="0 1 0" armature="0.02" damping="0.1"/>
      <!-- The links touch the world and not each other. -->
      <geom type="capsule" contype="0" conaffinity="1" density="500" rgba="0.9 0.6 0.15 1"/>
      <position kp="60" dampratio="1" forcerange="-3 3" inheritrange="1"/>
      <default class="hub">
        <geom type="cylinder" size="0.022" fromto="0 -0.024 0 0 0.024 0" rgba="0.2 0.2 0.24 1"/>
      </default>
      <default class="finger">
        <joint type="slide" range="0 0.03" armature="0.1" damping="2"/>
        <geom type="box" size="0.01 0.003 0.025" friction="1.5 0.02 0.001" condim="4" solref="0.006 1"
              rgba="0.85 0.85 0.88 1"/>
      </default>
    </default>
  </default>

  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="128" height="128" rgb1="0.62 0.64 0.68"
             rgb2="0.54 0.56 0.6"/>
    <material name="tiles" texture="tiles" texrepeat="10 10" texuniform="true"/>
  </asset>

  <worldbody>
    <light pos="0.5 -0.3 1" dir="-0.35 0.3 -1" diffuse="0.5 0.5 0.5"/>
    <geom name="floor" type="plane" size="2 2 0.1" material="tiles"/>
    <camera name="front" pos="0.66 -0.22 0.4" xyaxes="0.39 0.92 0 -0.43 0.18 0.88" fovy="42"/>
    <camera name="top" pos="0.15 0 0.75" xyaxes="0 1 0 -1 0 0"/>

    <body name="base" childclass="arm">
      <geom type="cylinder" size="0.05 0.02" pos="0 0 0.02" rgba="0.2 0.2 0.24 1"/>
      <body name="turret" pos="0 0 0.04" gravcomp="1">
        <joint name="shoulder_pan" axis="0 0 1" range="-1.9 1.9"/>
        <geom type="cylinder" size="0.028 0.025" pos="0 0 0.025"/>
        <body name="upper_arm" pos="0 0 0.06" gravcomp="1">
          <joint name="shoulder_lift" range="-1.2 1.7"/>
          <geom class="hub"/>
          <geom size="0.016" fromto="0 0 0 0 0 0.16"/>
          <body name="forearm" pos="0 0 0.16" gravcomp="1">
            <joint name="elbow_flex" range="0 2.5"/>
            <geom class="hub"/>
            <geom size="0.014" fromto="0 0 0 0 0 0.16"/>
            <body name="wrist" pos="0 0 0.16" gravcomp="1">
              <joint name="wrist_flex" range="-1.9 1.9"/>
              <geom class="hub"/>
              <geom size="0.012" fromto="0 0 0 0 0 0.05"/>
              <body name="palm" pos="0 0 0.06" gravcomp="1">
                <joint name="wrist_roll" axis="0 0 1" range="-2.8 2.8"/>
                <geom type="box" size="0.014 0.038 0.008" rgba="0.2 0.2 0.24 1"/>
                <site name="tip" pos="0 0 0.048" group="3"/>
                <body name="left_finger" pos="0 0.003 0.033" childclass="finger" gravcomp="1">
                  <joint name="gripper" axis="0 1 0"/>
                  <geom/>
                </body>
                <body name="right_finger" pos="0 -0.003 0.033" childclass="finger" gravcomp="1">
                  <joint name="gripper_mirror" axis="0 -1 0"/>
                  <geom/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="pad" pos="0.18 0.13 0">
      <geom type="cylinder" size="0.035 0.0005" contype="0" conaffinity="0" rgba="0.15 0.7 0.3 1"/>
    </body>
    <body name="cube" pos="0.23 -0.05 0.015">
      <freejoint/>
      <geom type="box" size="0.015 0.015 0.015" mass="0.03" rgba="0.85 0.12 0.12 1"/>
    </body>
  </worldbody>

  <equality>
    <joint joint1="gripper_mirror" joint2="gripper" solref="0.005 1"/>
  </equality>

  <actuator>
    <position class="arm" joint="shoulder_pan"/>
    <position class="arm" joint="shoulder_lift"/>
    <position class="arm" joint="elbow_flex"/>
    <position class="arm" joint="wrist_flex"/>
    <position class="arm" joint="wrist_roll"/>
    <position class="arm" joint="gripper" kp="400" forcerange="-8 8"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0.2 1.4 1.54 0 0.03 0.03  0.23 -0.05 0.015 1 0 0 0" ctrl="0 0.2 1.4 1.54 0 0.03"/>
  </keyframe>
</mujoco>
