"""A density network as an ONNX graph that takes pictures of any size."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from countlens.backends.onnx_density import OnnxDensity
from countlens.backends.torch_density import TorchDensity
from countlens.errors import ModelError
from countlens.export.graphs import fitted, quietly, save_graph
from countlens.files import replacing
from countlens.models.iiao.network import IIAO
from countlens.result import Pixels
from countlens.scenes import draw_crowd

_SIZE_MULTIPLE = 16
_BLOCK = 8  # cells; mass may shift within a block without changing a count
# The share of all mass that may lie in another block, in float32 and in int8.
_TOLERANCES = {False: 1e-3, True: 0.1}


class _Maps(nn.Module):
    def __init__(self, network: IIAO) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        output = self.network(pixels)
        return tuple(maps for maps in (output.density, output.log_head_size) if maps is not None)


def export_density(
    network: IIAO, path: Path, pictures: Sequence[Pixels] = (), int8: bool = False
) -> str:
    """Write the graph, unless it disagrees with the network. Says how closely they agree."""
    pictures = pictures or [np.array(draw_crowd(30, (320, 240)).picture)]
    pictures = [fitted(pixels, _SIZE_MULTIPLE) for pixels in pictures]
    reference = TorchDensity(network, torch.device("cpu"))
    inputs = {"pixels": (torch.zeros(1, 96, 128, 3, dtype=torch.uint8), (1, 2))}
    outputs = ["density", "log_head_size"][: 1 + network.config.head_sizes]
    with replacing(path) as scratch:
        save_graph(_Maps(network), inputs, outputs, scratch)
        if int8:
            _quantise_encoder(scratch, pictures[::2])
            _remove_bias(scratch, reference, pictures[::2])
            pictures = pictures[1::2]
        exported, moved, total = OnnxDensity(scratch), 0.0, 1.0
        for pixels in pictures:
            expected = reference.run(pixels).density
            change = torch.from_numpy(exported.run(pixels).density - expected)[None]
            blocks = nn.functional.avg_pool2d(change, _BLOCK, ceil_mode=True, divisor_override=1)
            moved, total = moved + blocks.abs().sum().item(), total + float(expected.sum())
        agreement = f"its maps differ from the source model's by {moved / total:.2%} of their mass"
        if not moved / total <= _TOLERANCES[int8]:
            raise ModelError(f"the export was not written, since {agreement}")
    return agreement


def _remove_bias(path: Path, reference: TorchDensity, pictures: Sequence[Pixels]) -> None:
    """Rounding shifts all counts one way by a percent or two, and head sizes too, and so scales."""
    import onnx

    exported, wanted_mass, found_mass, size_shift = OnnxDensity(path), 1.0, 1.0, 0.0
    for pixels in pictures:
        wanted, found = reference.run(pixels), exported.run(pixels)
        wanted_mass += float(wanted.density.sum())
        found_mass += float(found.density.sum())
        if wanted.log_head_size is not None and found.log_head_size is not None:
            shifts = wanted.log_head_size - found.log_head_size
            size_shift += float((wanted.density * shifts).sum())
    corrections = {
        "density": ("Mul", wanted_mass / found_mass),
        "log_head_size": ("Add", size_shift / wanted_mass),
    }
    model = onnx.load(path)
    for name in (output.name for output in model.graph.output):
        operator, value = corrections[name]
        (last,) = (node for node in model.graph.node if name in node.output)
        last.output[0] = f"rounded_{name}"
        constant = onnx.numpy_helper.from_array(np.array(value, np.float32), f"{name}_correction")
        model.graph.initializer.append(constant)
        model.graph.node.append(
            onnx.helper.make_node(operator, [last.output[0], constant.name], [name])
        )
    onnx.save(model, path)


def _quantise_encoder(path: Path, pictures: Sequence[Pixels]) -> None:
    """Only what lies between the first convolution and the IIAO modules.

    The first is no faster in int8, and rounding in the modules biases every count downwards.
    """
    import onnx
    from onnxruntime import quantization

    class Feeder(quantization.CalibrationDataReader):
        feeds = iter([{"pixels": pixels[None]} for pixels in pictures])

        def get_next(self) -> dict[str, Pixels] | None:
            return next(self.feeds, None)

    graph = onnx.load(path)
    nodes = list(graph.graph.node)
    convolutions = [number for number, node in enumerate(nodes) if node.op_type == "Conv"]
    end = next(
        n for n in convolutions if not ({"backbone", "merge"} & {*nodes[n].input[1].split(".")})
    )
    with quietly():
        quantization.quantize_static(
            graph,
            path,
            Feeder(),
            nodes_to_quantize=[node.name for node in nodes[convolutions[1] : end]],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums overflow on processors without VNNI
        )
