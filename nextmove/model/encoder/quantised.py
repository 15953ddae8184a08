"""A compiled network with its products in int8, which is twice as fast on a CPU that has VNNI and no bfloat16."""

from typing import Any

import numpy as np

MAY_QUANTISE = "may_quantise"  # in a compiled network's own notes. One without it keeps its answers.
# Each token has scales of its own, one for this many numbers, so a vector still depends on nothing but its text.
SETTINGS = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "64"}
_ZERO = 128


def quantise(network: Any, ops: Any) -> None:
    """In place, with OpenVINO's operators. It takes this very pattern for weights that it can multiply in int8."""
    for product in network.get_ordered_ops():
        if product.get_type_name() != "MatMul" or not product.get_transpose_b():
            continue
        source = product.input_value(1).get_node()
        stored = source.input_value(0).get_node() if source.get_type_name() == "Convert" else source
        if stored.get_type_name() == "Constant":
            weights = stored.get_data().astype(np.float32)
            scales = np.abs(weights).max(1, keepdims=True) / (_ZERO - 1) + 1e-12
            codes, zeros = (
                ops.convert(ops.constant(each.astype(np.uint8)), np.float32)
                for each in (np.round(weights / scales) + _ZERO, np.full_like(scales, _ZERO))
            )
            restored = ops.multiply(ops.subtract(codes, zeros), ops.constant(scales))
            product.input(1).replace_source_output(restored.output(0))
