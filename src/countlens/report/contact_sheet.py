"""Labelled pictures with their dots, on one sheet, to see that the labels were read rightly."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from countlens.data import UNNAMED, Dataset, Sample
from countlens.draw import COLOURS
from countlens.media import load_picture

_MOST_PICTURES = 24
_MOST_DOTS = 20_000
_WIDTH, _GAP, _LINE = 1920, 8, 26
_LONGEST_TEXT = 36
_FONT = 16


def contact_sheet(dataset: Dataset) -> Image.Image:
    """Pictures spread evenly over the set, under a legend."""
    spread = np.linspace(0, len(dataset.samples) - 1, _MOST_PICTURES).round().astype(int)
    samples = [dataset.samples[number] for number in dict.fromkeys(spread.tolist())]
    labels = dataset.labels or [UNNAMED]
    colours = {label: COLOURS[number % len(COLOURS)] for number, label in enumerate(labels)}
    columns = min(4, math.ceil(math.sqrt(len(samples))))
    width = (_WIDTH - _GAP) // columns
    panels = [_panel(sample, colours, width - _GAP) for sample in samples]
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    legend = _legend(colours)
    tops = np.cumsum([legend.height, *(max(p.height for p in row) + _GAP for row in rows)])
    sheet = Image.new("RGB", (_WIDTH, tops[-1]), "white")
    sheet.paste(legend)
    for row, top in zip(rows, tops.tolist(), strict=False):
        for column, panel in enumerate(row):
            sheet.paste(panel, (_GAP + column * width, top))
    return sheet


def _panel(sample: Sample, colours: dict[str, tuple[int, int, int]], side: int) -> Image.Image:
    picture = load_picture(sample.image)
    scale = side / max(picture.size)
    width, height = (max(1, round(scale * length)) for length in picture.size)
    panel = Image.new("RGB", (side, height + _LINE), "white")
    panel.paste(picture.resize((width, height), reducing_gap=2))
    pen, total = ImageDraw.Draw(panel), len(sample.all_objects)
    radius = float(np.clip(side / (10 * math.sqrt(total + 1)), 2, 4))
    for label, objects in sample.objects.items():
        for x, y in (scale * objects.points_xy[:_MOST_DOTS]).tolist():
            if 0 <= x <= width and 0 <= y <= height:
                pen.circle((x, y), radius, colours[label], "black")
    split = f" ({sample.split})" if sample.split else ""
    _write(pen, (0, height), f"{_shortened(sample.image.name)}{split}: {total:,}")
    return panel


def _legend(colours: dict[str, tuple[int, int, int]]) -> Image.Image:
    columns = 5
    legend = Image.new("RGB", (_WIDTH, _LINE * math.ceil(len(colours) / columns) + _GAP), "white")
    pen = ImageDraw.Draw(legend)
    for number, (label, colour) in enumerate(colours.items()):
        left, top = _GAP + number % columns * _WIDTH // columns, number // columns * _LINE
        pen.circle((left + 7, top + _LINE / 2), 7, colour, "black")
        _write(pen, (left + 22, top), _shortened(label or "points"))
    return legend


def _write(pen: ImageDraw.ImageDraw, corner: tuple[int, int], text: str) -> None:
    font = ImageFont.load_default(_FONT)
    pen.text((corner[0], corner[1] + _LINE / 2), text, "black", font, anchor="lm")


def _shortened(text: str) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."
