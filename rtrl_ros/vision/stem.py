"""The stem of a ResNet: its first 64 filters, which respond to edges and colours.

Its later layers cost several times as much, and told less of where things are.
"""

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser

SIDE, CHANNELS = 128, 64
SHAPES = {"conv1.weight": (CHANNELS, 3, 7, 7)} | {
    f"bn1.{part}": (CHANNELS,) for part in ("weight", "bias", "running_mean", "running_var")
}
"""Of its weights, by their names in timm and torchvision."""

_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([[124, 116, 104], [58.4, 57.1, 57.4]], "f4")[..., None, None]
_GRAPH = f"""
<ir_version: 8, opset_import: ["": 17]>
stem (float[1, 3, {SIDE}, {SIDE}] picture) => (float[1, {CHANNELS}, ?, ?] maps) {{
    filtered = Conv <strides = [2, 2], pads = [3, 3, 3, 3]> (picture, weight0)
    normalized = BatchNormalization (filtered, weight1, weight2, weight3, weight4)
    responses = Relu (normalized)
    maps = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (responses)
}}"""


class Stem:
    """It runs on the calling thread alone, and so takes no core from the robot's other processes."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights, model, options = weights, parser.parse_model(_GRAPH), onnxruntime.SessionOptions()
        for index, name in enumerate(SHAPES):
            model.graph.initializer.append(numpy_helper.from_array(weights[name], f"weight{index}"))
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        self.maps(np.zeros((SIDE, SIDE, 3), np.uint8))  # the first call is slow

    def maps(self, picture: np.ndarray) -> np.ndarray:
        """How strongly each filter responds to an RGB picture, by row and column."""
        x = (np.ascontiguousarray(picture.transpose(2, 0, 1)) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        return self._session.run(None, {"picture": x[None]})[0][0]
