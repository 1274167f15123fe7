"""A Simulator whose frames are those of Blender's scene. Import this inside Blender."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np

from rtrl_ros.frames.simulator import Simulator

# Gymnasium imports multiprocessing, which keeps the running script's module under this name. Blender guts
# that module when the script ends, and would crash on finding it when it quits.
sys.modules.pop("__mp_main__", None)


class BlenderSimulator(Simulator):
    """Takes its frame range and rate from the current scene, and renders through the scene's camera."""

    def __init__(self, *, render_every: int = 0) -> None:
        self.scene = scene = bpy.context.scene
        frames = range(scene.frame_start, scene.frame_end + 1)
        super().__init__(frames, fps=scene.render.fps / scene.render.fps_base, render_every=render_every)

    def render(self) -> np.ndarray:
        """With the scene's engine when headless, and as the viewport draws it when there is a window."""
        (bpy.ops.render.render if bpy.app.background else bpy.ops.render.opengl)()
        with tempfile.TemporaryDirectory() as folder:  # Python cannot read the result's pixels in place
            path = str(Path(folder, f"frame{self.scene.render.file_extension}"))
            bpy.data.images["Render Result"].save_render(path)
            image = bpy.data.images.load(path)
            width, height = image.size
            pixels = np.empty((height, width, image.channels), np.float32)
            image.pixels.foreach_get(pixels.ravel())
            bpy.data.images.remove(image)
        return (pixels[::-1, :, :3].clip(0, 1) * 255).round().astype(np.uint8)

    def play(self) -> None:
        """Start Blender's own animation loop and follow it. This returns at once. An error stops the loop."""
        shown = self.frames[0]

        def before() -> None:
            # Blender has moved on already. Putting the frame back waits without freezing the window.
            nonlocal shown
            try:
                frame = self.before_frame(wait_s=1 / self.fps)
                shown = shown if frame is None else frame
            finally:
                self.scene.frame_current = shown

        bpy.app.handlers.frame_change_pre.append(_handler(before))
        bpy.app.handlers.frame_change_post.append(_handler(self.after_frame))
        bpy.ops.screen.animation_play()


def _handler(function: Callable[[], None]) -> Callable[..., None]:
    def handle(*_: object) -> None:
        try:
            function()
        except Exception:  # Blender would print it again in every frame
            bpy.app.timers.register(_stop_animation)
            raise

    return handle


def _stop_animation() -> None:
    window = bpy.context.window_manager.windows[0]
    with bpy.context.temp_override(window=window, screen=window.screen):
        bpy.ops.screen.animation_cancel(restore_frame=False)
