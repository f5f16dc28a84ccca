"""Deformable attention's look-up in standard ONNX operators, which have no `embedding_bag`.

Gathering all samples at once would write a gigabyte for each layer, so it goes in parts that
fit the cache. Neighbouring cells share a row of `pairs`, which halves the gathers.
"""

import onnx
import onnx.inliner
import onnx.parser

_FUNCTION = """
<domain: "countlens", opset_import: ["" : 18]>
WeightedPairs (pairs, firsts, weights) => (sums) {
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    two = Constant <value_ints = [2]> ()
    rest = Constant <value_ints = [-1]> ()
    part = Constant <value_ints = [1024]> ()
    number = Shape <end = 1> (firsts)
    points = Shape <start = 1> (firsts)
    negative = Neg (number)
    spare = Mod (negative, part)
    pads = Concat <axis = 0> (zero, zero, spare, zero)
    all_firsts = Pad (firsts, pads)
    all_weights = Pad (weights, pads)
    firsts_shape = Concat <axis = 0> (rest, part, points)
    weights_shape = Concat <axis = 0> (rest, part, two, points)
    firsts_in_parts = Reshape (all_firsts, firsts_shape)
    weights_in_parts = Reshape (all_weights, weights_shape)
    pair_width = Shape <start = 1> (pairs)
    width = Div (pair_width, two)
    samples_shape = Concat <axis = 0> (part, rest, width)
    row_shape = Concat <axis = 0> (part, one, rest)
    parts = Scan (firsts_in_parts, weights_in_parts) <
        num_scan_inputs = 2,
        body = one_part (some_firsts, some_weights) => (float[1024, 1, ?] some_sums) {
            gathered = Gather (pairs, some_firsts)
            samples = Reshape (gathered, samples_shape)
            paired = Transpose <perm = [0, 2, 1]> (some_weights)
            row = Reshape (paired, row_shape)
            some_sums = MatMul (row, samples)
        }
    >
    sums_shape = Concat <axis = 0> (rest, width)
    all_sums = Reshape (parts, sums_shape)
    sums = Slice (all_sums, zero, number)
}
"""


def with_look_ups(graph: onnx.ModelProto) -> onnx.ModelProto:
    graph.functions.append(onnx.parser.parse_function(_FUNCTION))
    return onnx.inliner.inline_local_functions(graph)
