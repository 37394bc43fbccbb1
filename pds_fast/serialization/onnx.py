"""Exports a linear classifier as an ONNX graph."""

from typing import Any

import numpy as np

from pds_fast.utils.optional_imports import import_optional
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.version import PACKAGE_VERSION

OPSET, IR_VERSION = 17, 8


def build_onnx_model(
    coef: Floats, intercept: Floats, classes: Array, has_probabilities: bool, dtype: Any
) -> Any:
    """Return the ``onnx.ModelProto`` that `Model.to_onnx` describes."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}")
    onnx = import_optional("onnx", "onnx")
    helper = onnx.helper
    make_node, make_value_info = helper.make_node, helper.make_tensor_value_info
    float_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    # sigmoid(z) = softmax([0, z])[1], so a leading zero score gives two classes the same graph.
    padding, labels = int(len(classes) == 2), _convert_labels(classes)
    constants = {
        "coef": np.pad(coef, [(padding, 0), (0, 0)]).T,
        "intercept": np.pad(intercept, (padding, 0)),
        "classes": labels,
    }
    nodes = [
        # Columns with a large offset would lose their precision in a float32 product.
        make_node("Cast", ["X"], ["X64"], to=onnx.TensorProto.DOUBLE),
        make_node("MatMul", ["X64", "coef"], ["products"]),
        make_node("Add", ["products", "intercept"], ["z"]),
        make_node("ArgMax", ["z"], ["best"], axis=1, keepdims=0),
        make_node("Gather", ["classes", "best"], ["label"]),
    ]
    output_name, shape = "probabilities" if has_probabilities else "scores", ["rows", len(labels)]
    if has_probabilities:
        nodes.append(make_node("Softmax", ["z"], ["result"], axis=1))
    elif padding:
        constants["second"], shape = np.array(1, np.int64), ["rows"]
        nodes.append(make_node("Gather", ["z", "second"], ["result"], axis=1))
    else:
        nodes.append(make_node("Identity", ["z"], ["result"]))
    nodes.append(make_node("Cast", ["result"], [output_name], to=float_type))

    inputs = [make_value_info("X", float_type, ["rows", coef.shape[1]])]
    label_output = make_value_info("label", helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"])
    outputs = [label_output, make_value_info(output_name, float_type, shape)]
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
    return helper.make_model(
        helper.make_graph(nodes, "pds_fast", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="pds_fast",
        producer_version=PACKAGE_VERSION,
    )


def _convert_labels(classes: Array) -> Array:
    """Return the labels in a type that ONNX supports: numeric, boolean or else string."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind in "biuf":
        return labels
    strings = [c.decode("latin-1") if isinstance(c, bytes) else str(c) for c in classes]
    return np.array(strings, dtype=object)
