"""Small ONNX files, as other people's exporters write them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_model(path, nodes, inputs, outputs, constants=None, **metadata):
    """`nodes` are (operator, inputs, output, attributes). `inputs` and `outputs` give each name's shape."""

    def described(shapes):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, it) for name, it in shapes.items()]

    graph = helper.make_graph(
        [helper.make_node(kind, given, [made], **dict(*more)) for kind, given, made, *more in nodes],
        "policy",
        described(inputs),
        described(outputs),
        [numpy_helper.from_array(np.asarray(it), name) for name, it in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def linear_model(path, weights, **metadata):
    weights = np.float32(weights)
    shapes = {"obs": [1, weights.shape[0]]}, {"actions": [1, weights.shape[1]]}
    return write_model(path, [("MatMul", ["obs", "w"], "actions")], *shapes, {"w": weights}, **metadata)


MJLAB = {
    "joint_names": "hip_joint,knee_joint",
    "default_joint_pos": "0.100,-0.785",
    "action_scale": "0.500,0.250",
    "joint_stiffness": "35.000,40.000",
    "observation_names": "base_ang_vel,projected_gravity,joint_pos,joint_vel,actions,command",
    "observation_terms_scale": "1.000,1.000,1.000,0.050,1.000,1.000",
}
"""Of a policy with 15 inputs and 2 outputs."""
