"""A density network as an ONNX graph that takes pictures of any size."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from countlens import checkpoint
from countlens.backends.onnx_density import OnnxDensity
from countlens.backends.torch_density import TorchDensity
from countlens.errors import ModelError
from countlens.files import replacing, require_empty
from countlens.models.iiao.network import IIAO
from countlens.models.loading import load_iiao
from countlens.quiet import quiet_loggers
from countlens.scenes import draw_crowd


class _Maps(nn.Module):
    def __init__(self, network: IIAO) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        output = self.network(pixels)
        return tuple(maps for maps in (output.density, output.log_head_size) if maps is not None)


def export_model(name: str, out: Path) -> None:
    require_empty(out)
    folder = checkpoint.locate(name)
    info = checkpoint.read_info(folder)
    export_density(load_iiao(folder, info), out / checkpoint.ONNX)
    checkpoint.write_info(out, info)


def export_density(network: IIAO, path: Path) -> None:
    """Write the graph, unless it disagrees with the network on a picture of another size."""
    reference = TorchDensity(network, torch.device("cpu"))
    free = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"), quiet_loggers(logging.ERROR, "torch.onnx"):
        program = torch.onnx.export(
            _Maps(network).eval(),
            (torch.zeros(1, 96, 128, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["density", "log_head_size"][: 1 + network.config.head_sizes],
            dynamic_shapes=({1: free, 2: free},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    pixels = np.array(draw_crowd(30, (320, 240)).picture)
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)
        exported, expected = OnnxDensity(scratch).run(pixels), reference.run(pixels)
        if not np.allclose(exported.density, expected.density, rtol=1e-3, atol=1e-4):
            raise ModelError(f"{path}: not written, since it disagrees with the torch model")
