"""Camera frames as a few numbers, for policies and for the success detector. It needs no torch and no ROS."""

from typing import NamedTuple

from rtrl_ros.system.extras import require_extra

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"
ENCODER_FILE = "encoder.safetensors"
"""In the folder of a run or a detector."""


class Camera(NamedTuple):
    """What must be the same whenever a detector is used."""

    shape: tuple[int, ...]
    is_depth: bool
    crop: tuple[int, ...]

    def __str__(self) -> str:
        crop = f"crop {list(self.crop)}" if self.crop else "no crop"
        return f"shape {list(self.shape)}{', depth' * self.is_depth} and {crop}"


def require_libraries() -> None:
    """Call it before importing a module of this package."""
    require_extra("vision", "huggingface_hub", "onnx", "onnxruntime", "safetensors", "scipy")
