"""Pictures of a MuJoCo model, with no display."""

import atexit
import os
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from importlib import import_module
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike


class View:
    """A private copy of a model, seen through its cameras.

    An OpenGL context belongs to one thread, so it gets its own, and any thread may call these methods.
    """

    def __init__(self, model_file: Path, width: int = 480, height: int = 360, smooth: bool = True) -> None:
        self._model = mujoco.MjModel.from_xml_path(str(model_file))
        self._model.vis.global_.offwidth, self._model.vis.global_.offheight = width, height
        self._model.vis.quality.offsamples = 4 if smooth else 0  # without a GPU it triples the cost
        self._data = mujoco.MjData(self._model)
        self._scene, self._options = mujoco.MjvScene(self._model, maxgeom=200), mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._thread = ThreadPoolExecutor(1, "OpenGL")
        self._thread.submit(self._open).result()
        atexit.register(self.close)  # any later, and the backend's module is gone

    def render(
        self, joint_positions: ArrayLike, target: ArrayLike | None = None, camera: str = "view"
    ) -> np.ndarray:
        """An RGB picture. `target` is where to put the model's one mocap body."""
        return self._thread.submit(self._draw, joint_positions, target, camera).result()

    def close(self) -> None:
        atexit.unregister(self.close)
        try:
            self._thread.submit(self._free).result()
        except RuntimeError:  # the thread has ended, as it does when Python exits
            self._gl.free()
        self._thread.shutdown()

    def _open(self) -> None:
        self._gl = _gl_context(self._viewport.width, self._viewport.height)
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def _draw(self, joint_positions: ArrayLike, target: ArrayLike | None, camera: str) -> np.ndarray:
        model, data = self._model, self._data
        self._camera.fixedcamid = model.camera(camera).id
        data.qpos[:] = joint_positions
        if target is not None:
            data.mocap_pos[0] = target
        mujoco.mj_forward(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, everything, self._scene)
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        bottom_up = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(bottom_up, None, self._viewport, self._context)
        return bottom_up[::-1].copy()

    def _free(self) -> None:
        self._context.free()
        self._gl.free()


def _gl_context(width: int, height: int) -> Any:
    # A process can load only one backend, so there is no second try. OSMesa works wherever it is
    # installed, while libEGL may have no driver behind it.
    chosen = os.environ.get("MUJOCO_GL") or os.environ.get("PYOPENGL_PLATFORM")
    backend = (chosen or ("osmesa" if find_library("OSMesa") else "egl")).lower()
    try:
        context = import_module(f"mujoco.{backend}").GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL fails in many ways, AttributeError among them
        raise OSError(
            f"cannot render with {backend} ({error}). Install OSMesa or EGL (`apt install libosmesa6`, or "
            "`libegl1 libgl1-mesa-dri`); MUJOCO_GL=osmesa or MUJOCO_GL=egl chooses between them"
        ) from error
    return context
