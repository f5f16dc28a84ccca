"""Where W2-Net looked: each counted object's two points and their attention, layer by layer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

from countlens import draw
from countlens.backends.torch_points import TorchPoints
from countlens.counter.base import Counter, Options, Prompt
from countlens.counter.points import PointCounter
from countlens.errors import UsageError
from countlens.models.w2net.deformable import DeformableAttention
from countlens.result import Count, Floats

_W2C_COLOUR, _W2S_COLOUR = draw.COLOURS[1], draw.COLOURS[0]
_ATTENTION_POINTS_DRAWN = 16
_SMALLEST_DRAWING = 900


class StreamTrace(NamedTuple):
    """For N objects, in pixels."""

    path_xy: Floats  # (N, layers, 2): the point at which each layer reads the image
    attention_xy: Floats  # (N, M, 2): the last layer's sampling points
    attention_weights: Floats  # (N, M)


@dataclass(frozen=True)
class Explanation:
    count: Count
    w2c: StreamTrace
    w2s: StreamTrace | None  # None without the W2 decoder


def explain(
    counter: Counter, picture: Image.Image, prompt: Prompt, **options: Unpack[Options]
) -> Explanation:
    """Count in one pass while listening to the decoder. No other thread may use `counter` then."""
    if not (isinstance(counter, PointCounter) and isinstance(counter.backend, TorchPoints)):
        raise UsageError(f"'{counter.name}' counts by density; its heat map is its explanation")
    network, settings = counter.backend.network, counter.check([prompt], **options)
    calls: dict[str, list[Any]] = {"w2c": [], "w2s": [], "output": []}
    hooks = [network.register_forward_hook(lambda _, __, output: calls["output"].append(output))]
    for name, module in network.decoder.named_modules():
        if isinstance(module, DeformableAttention):
            heard = calls[name.split(".")[-2]]
            hooks.append(module.register_forward_pre_hook(lambda *call, to=heard: to.append(call)))
    try:
        one_pass = settings.replace(tile="off", quarter_above=None)
        count = counter.count(picture, prompt, settings=one_pass)
    finally:
        for hook in hooks:
            hook.remove()
    centres = calls["output"][0].layers[-1].boxes[0, :, :2].cpu().numpy().clip(0, 1) * picture.size
    queries = KDTree(centres).query(count.points)[1]
    w2s = _trace(calls["w2s"], queries, picture.size) if calls["w2s"] else None
    return Explanation(count, _trace(calls["w2c"], queries, picture.size), w2s)


@torch.inference_mode()
def _trace(calls: list[Any], queries: Any, size_wh: tuple[int, int]) -> StreamTrace:
    path = torch.stack([references[0, :, :2] for _, (_, references, _) in calls], 1)
    attention, (features, references, table) = calls[-1]
    x, y, weights = attention.locate(features, references, table)
    points = torch.stack([(x + 0.5) / table.widths, (y + 0.5) / table.heights], -1)[0].flatten(1, 2)
    path_xy, points_xy = (xy.cpu().numpy()[queries] * size_wh for xy in (path, points))
    return StreamTrace(path_xy, points_xy, weights[0].flatten(1).cpu().numpy()[queries])


def draw_explanation(picture: Image.Image, explanation: Explanation) -> Image.Image:
    zoom = max(1.0, _SMALLEST_DRAWING / max(picture.size))
    canvas = picture.resize((round(picture.width * zoom), round(picture.height * zoom)))
    canvas = canvas.point(lambda value: value * 0.7)  # dimmed, so that the marks stand out
    pen, unit = ImageDraw.Draw(canvas, "RGBA"), max(canvas.size) / 260
    count = explanation.count
    entries = [(_W2C_COLOUR, f"what to count: {count.class_name}")]
    _draw_attention(pen, explanation.w2c, _W2C_COLOUR, zoom, unit)
    if explanation.w2s is not None:
        entries.append((_W2S_COLOUR, f"where to see: {count.attribute}"))
        _draw_attention(pen, explanation.w2s, _W2S_COLOUR, zoom, unit)
        for path in (explanation.w2s.path_xy * zoom).tolist():
            pen.line([tuple(point) for point in path], _W2S_COLOUR, max(1, round(unit / 2)))
            pen.regular_polygon((*path[-1], 2.2 * unit), 4, 45, _W2S_COLOUR, "black")
    for point in (count.points * zoom).tolist():
        pen.circle(point, 1.7 * unit, _W2C_COLOUR, "black")
    title = f"{Path(count.model).name}, {draw.caption(count)}"
    draw.draw_legend(pen, [((255, 255, 255), title), *entries], canvas.size, count.points * zoom)
    return canvas


def _draw_attention(
    pen: ImageDraw.ImageDraw, trace: StreamTrace, colour: tuple[int, ...], zoom: float, unit: float
) -> None:
    for points, weights in zip(trace.attention_xy * zoom, trace.attention_weights, strict=True):
        for index in np.argsort(-weights)[:_ATTENTION_POINTS_DRAWN]:
            radius = unit * (0.4 + 0.5 * weights[index] / weights.max())
            pen.circle(points[index].tolist(), float(radius), (*colour, 190))
