"""W2-Net as three ONNX graphs: for the picture, for the caption, and for the two together."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from countlens import checkpoint
from countlens.backends import QueryScores
from countlens.backends.onnx_points import OnnxPoints
from countlens.backends.torch_points import TorchPoints
from countlens.config import ModelInfo, Phrase
from countlens.errors import ModelError
from countlens.export.graphs import fitted, quietly, save_graph, trace_graph
from countlens.files import write_text
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.network import W2Net
from countlens.models.w2net.text import Text
from countlens.result import Pixels

_PHRASES = (Phrase(text="person"), Phrase(text="big red car in the street"))
_EXAMPLE_SIZE = (260, 292)  # in Swin, odd at each stage and never a whole number of windows
_MOST_COMPARISONS = 6
_QUERIES_COMPARED = 20
_TOLERANCES = {False: 1e-3, True: 0.1}  # of scores and normalised boxes, in float32 and in int8


class _Image(nn.Module):
    def __init__(self, encoders: Encoders) -> None:
        super().__init__()
        self.encoders, self.weights = encoders, nn.ModuleList(encoders.image_modules)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self.encoders.feature_maps(pixels)


class _Words(nn.Module):
    def __init__(self, encoders: Encoders) -> None:
        super().__init__()
        self.encoders, self.weights = encoders, encoders.text_encoder

    def forward(self, ids: Tensor, blocks: Tensor) -> Tensor:
        return self.encoders.token_features(ids, blocks)


class _Queries(nn.Module):
    def __init__(self, network: W2Net, queries: int | None) -> None:
        super().__init__()
        self.network, self.queries = network, queries

    def forward(
        self, words: Tensor, blocks: Tensor, attribute: Tensor, targets: Tensor, *maps: Tensor
    ) -> tuple[Tensor, Tensor]:
        text = Text(words, blocks >= 0, blocks, attribute, targets)
        logits, boxes = self.network(self.network.neck(maps), text, self.queries).layers[-1]
        return logits.sigmoid(), boxes


def export_points(
    info: ModelInfo,
    network: W2Net,
    encoders: Encoders,
    folder: Path,
    pictures: Sequence[Pixels],
    int8: bool,
) -> str:
    """Write the graphs, and fail if they disagree with the network. Says how closely they agree."""
    reference, queries = TorchPoints(network, encoders), info.settings.queries
    sizes = encoders.size_multiple, encoders.smallest_side
    pixels = fitted(np.zeros((*_EXAMPLE_SIZE, 3), np.uint8), *sizes)
    caption = encoders.captioner(_PHRASES[1])
    text, maps = encoders.encode_text([caption]), encoders.encode_image(pixels)
    levels = {f"level_{n}": (level.contiguous(), (2, 3)) for n, level in enumerate(maps)}
    trace_graph(
        _Image(encoders),
        torch.from_numpy(pixels)[None],
        list(levels),
        folder / checkpoint.IMAGE_GRAPH,
        {"size_multiple": sizes[0], "smallest_side": sizes[1]},
    )
    tokens = {"ids": (torch.tensor([caption.ids]), (1,)), "blocks": (text.blocks, (1,))}
    save_graph(_Words(encoders), tokens, ["words"], folder / checkpoint.TEXT_GRAPH)
    roles = {name: (getattr(text, name), (1,)) for name in ("blocks", "attribute", "targets")}
    save_graph(
        _Queries(network, queries),
        {"words": (text.features, (1,)), **roles, **levels},
        ["scores", "boxes"],
        folder / checkpoint.QUERY_GRAPH,
    )
    write_text(folder / checkpoint.TOKENIZER, encoders.captioner.to_json())
    for filename in (checkpoint.IMAGE_GRAPH, checkpoint.QUERY_GRAPH) if int8 else ():
        with quietly():
            quantization.quantize_dynamic(
                folder / filename,
                folder / filename,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,
            )

    exported, gap = OnnxPoints(folder, info), 0.0
    captions = [encoders.captioner(phrase) for phrase in info.vocabulary[:2] or _PHRASES]
    for picture in pictures[:_MOST_COMPARISONS]:
        answers = (b.run(fitted(picture, *sizes), captions, queries) for b in (reference, exported))
        gap = float(np.max([gap, *map(_gap, *answers, strict=True)]))
    agreement = f"its scores and boxes differ from the source model's by {gap:.2g}"
    if not gap <= _TOLERANCES[int8]:
        raise ModelError(f"the export was not written, since {agreement}")
    return agreement


def _gap(expected: QueryScores, found: QueryScores) -> float:
    """How far the best queries typically are from their twins, in score or box.

    Not the largest gap, nor by position: rounding can swap two queries that are nearly tied.
    """
    wanted, given = (np.c_[answer.scores.max(1), answer.boxes] for answer in (expected, found))
    best = wanted[np.argsort(-wanted[:, 0])[:_QUERIES_COMPARED]]
    return float(np.median(np.abs(best[:, None] - given).max(-1).min(1)))
