"""Deformable attention's look-up in standard ONNX operators, which have no `embedding_bag`.

Gathering all samples at once would write a gigabyte for each layer, so it goes in parts that
fit the cache. Neighbouring cells share a row of `pairs`, which halves the gathers.
"""

import onnx
import onnx.inliner
import onnx.parser

_FUNCTION = """
<domain: "countlens", opset_import: ["" : 18]>
WeightedPairs (pairs, firsts, weights, interleave) => (sums) {
    zero = Constant <value_ints = [0]> ()
    first = Constant <value_int = 0> ()
    second = Constant <value_int = 1> ()
    part = Constant <value_int = 1024> ()
    in_parts = Constant <value_ints = [-1, 1024]> ()
    as_row = Constant <value_ints = [0, 1, -1]> ()
    weights_shape = Shape <start = 1> (weights)
    rest = Constant <value_ints = [-1]> ()
    by_weight = Concat <axis = 0> (zero, weights_shape, rest)
    numbers = Shape <end = 1> (firsts)
    number = Squeeze (numbers)
    negative = Neg (number)
    spare = Mod (negative, part)
    end = Add (number, spare)
    beyond = Range (first, end, second)
    wrapped = Mod (beyond, number)
    places = Reshape (wrapped, in_parts)
    parts = Scan (places) <
        num_scan_inputs = 1,
        body = one_part (some) => (float[1024, 1, ?] some_sums) {
            some_firsts = Gather (firsts, some)
            some_weights = Gather (weights, some)
            gathered = Gather (pairs, some_firsts)
            samples = Reshape (gathered, by_weight)
            # A product reorders many times faster than Transpose does.
            reordered = MatMul (some_weights, interleave)
            row = Reshape (reordered, as_row)
            some_sums = MatMul (row, samples)
        }
    >
    all_sums = Flatten <axis = 3> (parts)
    sums = Slice (all_sums, zero, numbers)
}
"""


def with_look_ups(graph: onnx.ModelProto) -> onnx.ModelProto:
    graph.functions.append(onnx.parser.parse_function(_FUNCTION))
    return onnx.inliner.inline_local_functions(graph)
