"""From a torch module to an ONNX graph whose inputs have free sizes."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from countlens import tiling
from countlens.media import resized
from countlens.quiet import quiet_loggers
from countlens.result import Pixels


@contextmanager
def quietly() -> Iterator[None]:
    # ONNX Runtime's quantiser writes to the root logger.
    with (
        warnings.catch_warnings(action="ignore"),
        quiet_loggers(logging.CRITICAL, "torch.onnx", "onnxscript", "onnx_ir", ""),
    ):
        yield


def save_graph(
    module: nn.Module,
    inputs: Mapping[str, tuple[Tensor, tuple[int, ...]]],
    outputs: Sequence[str],
    path: Path,
) -> None:
    """`inputs`: name -> an example and its free dimensions."""
    from countlens.export.look_up import with_look_ups

    free = torch.export.ShapesCollection()
    for example, dimensions in inputs.values():
        free[example] = dict.fromkeys(dimensions, torch.export.Dim.DYNAMIC)
    examples = tuple(example for example, _ in inputs.values())
    with quietly(), torch.no_grad():
        program = torch.onnx.export(
            torch.export.export(
                module.eval(), examples, dynamic_shapes=free.dynamic_shapes(module, examples)
            ),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    path.write_bytes(with_look_ups(program.model_proto).SerializeToString())


def trace_graph(
    module: nn.Module,
    pixels: Tensor,
    outputs: Sequence[str],
    path: Path,
    facts: Mapping[str, object],
) -> None:
    """An image backbone, by tracing: `torch.export` takes many minutes over Swin's paddings.

    A trace keeps the branches that `pixels` take, so they must need each of those paddings.
    """
    import onnx

    sides = {name: {2: f"{name}_height", 3: f"{name}_width"} for name in outputs}
    with quietly(), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            (pixels,),
            path,
            dynamo=False,
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes={"pixels": {1: "height", 2: "width"}, **sides},
            opset_version=18,
        )
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {name: str(value) for name, value in facts.items()})
    onnx.save(graph, path)


def fitted(pixels: Pixels, multiple: int, smallest_side: int = 1) -> Pixels:
    """At the nearest size that a network takes."""
    picture = Image.fromarray(pixels)
    return resized(picture, tiling.working_size(picture.size, 1, multiple, smallest_side))
