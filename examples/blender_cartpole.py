"""A cart-pole in Blender's rigid-body physics.

alias blend="python -m rtrl_ros.frames.launch_blender"
blend --python examples/blender_cartpole.py                               # watch it
blend --background --python examples/blender_cartpole.py -- --episodes 3  # headless
blend --background --python examples/blender_cartpole.py -- --serve       # for rtrl_ros.connect()
"""

import argparse
import atexit
import math
import sys
from contextlib import ExitStack, suppress

import bpy
import numpy as np
from gymnasium.spaces import Box

from rtrl_ros.cli.options import interrupt_on_sigterm
from rtrl_ros.frames import FrameEnv, Step
from rtrl_ros.frames.blender import BlenderSimulator
from rtrl_ros.remote.protocol import DEFAULT_ADDRESS, MAX_DELAY_S
from rtrl_ros.remote.server import serve_in_background

FPS = 60
POLE_M = 1.5
RAIL_M = 2.4
FALLEN_RAD = 0.5


def add_box(name, size, location, color, mass_kg=None):
    """With no mass it stays where it is."""
    bpy.ops.mesh.primitive_cube_add(size=1, location=location, scale=size)
    box = bpy.context.object
    box.name = name
    box.active_material = material = bpy.data.materials.new(name)
    material.diffuse_color = (*color, 1)
    bpy.ops.rigidbody.object_add(type="ACTIVE" if mass_kg else "PASSIVE")
    body = box.rigid_body
    body.mass = mass_kg or 1
    body.linear_damping = body.angular_damping = 0
    body.collision_collections = [False] * 20  # only the joints hold things together
    return box


def add_joint(kind, first, second, rotation=(0, 0, 0)):
    bpy.ops.object.empty_add(rotation=rotation, radius=0.1)
    bpy.ops.rigidbody.constraint_add(type=kind)
    joint = bpy.context.object.rigid_body_constraint
    joint.object1, joint.object2 = first, second
    return joint


def set_stage(scene):
    for leftover in list(scene.objects):
        bpy.data.objects.remove(leftover)
    scene.frame_start, scene.frame_end, scene.render.fps = 1, 301, FPS
    bpy.ops.rigidbody.world_add()
    scene.rigidbody_world.point_cache.frame_end = scene.frame_end
    bpy.ops.object.camera_add(location=(0, -8, 0.7), rotation=(math.pi / 2, 0, 0))
    scene.camera = bpy.context.object
    bpy.ops.object.light_add(type="SUN", rotation=(1, 0, 0.5))
    bpy.context.object.data.energy = 4
    scene.render.resolution_x, scene.render.resolution_y = 320, 180
    scene.render.engine = "CYCLES"  # the one engine that needs no display
    scene.cycles.samples, scene.cycles.use_denoising = 4, False
    bpy.context.preferences.use_preferences_save = False
    bpy.context.preferences.view.show_splash = False  # it would hide the scene
    for area in bpy.context.screen.areas:
        if area.type == "VIEW_3D":
            area.spaces.active.region_3d.view_perspective = "CAMERA"


class CartPole(BlenderSimulator):
    """Observes the cart's position and the pole's angle, and their rates. The action is the cart's speed."""

    observation_space = Box(-np.inf, np.inf, (4,), np.float32)
    action_space = Box(-5.0, 5.0, (1,), np.float32)

    def __init__(self, render_every=0):
        set_stage(bpy.context.scene)
        super().__init__(render_every=render_every)
        rail = add_box("Rail", (2 * RAIL_M, 0.05, 0.05), (0, 0, 0), (0.6, 0.6, 0.6))
        self.cart = add_box("Cart", (0.5, 0.3, 0.25), (0, 0, 0), (0.05, 0.2, 0.8), mass_kg=1.0)
        self.pole = add_box(
            "Pole", (0.08, 0.08, POLE_M), (0, -0.2, POLE_M / 2), (0.9, 0.3, 0.02), mass_kg=0.1
        )
        add_joint("SLIDER", rail, self.cart)
        add_joint("HINGE", self.cart, self.pole, rotation=(math.pi / 2, 0, 0))
        self.motor = add_joint("MOTOR", self.cart, rail)
        self.motor.use_motor_lin, self.motor.motor_lin_max_impulse = True, 50

    def reset(self, rng, options):
        angle = rng.uniform(-0.1, 0.1)
        self.cart.location, self.cart.rotation_euler = (0, 0, 0), (0, 0, 0)
        self.pole.location = (math.sin(angle) * POLE_M / 2, -0.2, math.cos(angle) * POLE_M / 2)
        self.pole.rotation_euler = (0, angle, 0)
        self.motor.motor_lin_target_velocity = 0
        self.last_pose = np.array([0, angle])

    def apply(self, action):
        self.motor.motor_lin_target_velocity = action[0]

    def report(self):
        pose = np.array([self.cart.matrix_world.translation.x, self.pole.matrix_world.to_euler().y])
        rates, self.last_pose = (pose - self.last_pose) * self.fps, pose
        has_failed = abs(pose[0]) > RAIL_M or abs(pose[1]) > FALLEN_RAD
        return np.float32([*pose, *rates]), float(not has_failed), has_failed, {}


def balance(report):
    """An agent: state feedback on the cart's acceleration."""
    position, angle, speed, spin = report.observation
    if report.ended:
        print(
            f"The pole {'fell' if report.terminated else 'still stands'} in frame {report.frame}.", flush=True
        )
    return Step([speed + (2 * position + 45 * angle + 4 * speed + 13 * spin) / FPS])


def main():
    parser = argparse.ArgumentParser(prog="blender --python blender_cartpole.py --")
    parser.add_argument("--episodes", type=int, default=math.inf, help="then quit")
    parser.add_argument("--real-time", action="store_true", help="at 60 frames a second, waiting for nobody")
    parser.add_argument("--serve", nargs="?", const=DEFAULT_ADDRESS, metavar="ADDRESS", help="a remote agent")
    parser.add_argument("--keys", metavar="DIR", help="from `rtrl keys`")
    parser.add_argument("--max-delay", type=float, default=MAX_DELAY_S, help="as for `rtrl serve`")
    parser.add_argument("--render-every", type=int, default=0, metavar="N", help="for the agent's render()")
    args = parser.parse_args(sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else [])

    cartpole = CartPole(args.render_every)
    if args.serve:
        env = FrameEnv(cartpole, lockstep=not args.real_time)
        cleanup = ExitStack()
        atexit.register(cleanup.close)  # with a window, Blender outlives this script
        server = serve_in_background(env, args.serve, keys=args.keys, max_delay_s=args.max_delay)
        address = cleanup.enter_context(server)
        cleanup.callback(env.close)
        print(f"Serving the cart-pole on {address}", flush=True)
    else:
        cartpole.attach(balance, seed=0)

    def is_done():
        return cartpole.episodes >= args.episodes

    def quit_when_done():
        if is_done():
            bpy.ops.wm.quit_blender()
        return 0.1

    if bpy.app.background:
        interrupt_on_sigterm()
        with suppress(KeyboardInterrupt):
            cartpole.run(cartpole.scene.frame_set, paced=args.real_time, until=is_done)
    else:
        cartpole.play()
        bpy.app.timers.register(quit_when_done)


if __name__ == "__main__":
    main()
