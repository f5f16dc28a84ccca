"""One picture as the page shows it: for each phrase, the model's count and the user's dots."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from countlens import draw
from countlens.counter.base import Counter, paint
from countlens.errors import CountlensError, PictureError, UsageError
from countlens.pictures import Picture
from countlens.result import Count, Floats, Record
from countlens.server.labels import Dots
from countlens.server.project import Entry, Project, open_photo, revision
from countlens.server.roster import Roster, is_density, prompt_for
from countlens.zone_file import read_zones
from countlens.zones import Layout, lay_out

_COUNTS_KEPT = 256
_CORRECTED = "corrected"  # stands in a record where the model's name would


@dataclass(frozen=True)
class Layer:
    label: str
    counted: Count | None
    problem: str | None  # why no model has counted
    dots: Dots | None


class Workbench:
    def __init__(self, project: Project, roster: Roster) -> None:
        self._project, self._roster = project, roster
        self._open = lru_cache(2)(lambda entry: open_photo(entry.path, entry.name))
        self._counts = lru_cache(_COUNTS_KEPT)(self._count)

    def _count(
        self, entry: Entry, counter: Counter, labels: tuple[str, ...], threshold: float | None
    ) -> list[Count]:
        prompts = [prompt_for(counter, label) for label in labels]
        counts = counter.count_loaded(self._open(entry), entry.name, prompts, threshold=threshold)
        return [replace(count, painter=None) for count in counts]

    def _layers(self, entry: Entry, labels: Sequence[str], threshold: float | None) -> list[Layer]:
        asked: dict[Counter, list[str]] = {}
        problems, counted = {}, dict[str, Count]()
        for label in labels:
            try:
                asked.setdefault(self._roster.counter(label), []).append(label)
            except UsageError as error:
                problems[label] = str(error)
        for counter, own in asked.items():
            counts = self._counts(
                entry, counter, tuple(own), None if is_density(counter) else threshold
            )
            counted |= dict(zip(own, counts, strict=True))
        saved = self._project.labels().get(entry.name, {})
        return [Layer(n, counted.get(n), problems.get(n), saved.get(n)) for n in labels]

    def _layout(self, entry: Entry) -> Layout | None:
        zones = self._project.zones(entry)
        return lay_out(read_zones(zones), self._open(entry)) if zones else None

    def _fitting_layout(self, entry: Entry) -> Layout | None:
        """A picture that was replaced by a smaller one must still open, to delete its zones."""
        try:
            return self._layout(entry)
        except PictureError:
            return None

    def view(self, entry: Entry, labels: Sequence[str], threshold: float | None) -> dict[str, Any]:
        layers, layout = self._layers(entry, labels, threshold), self._fitting_layout(entry)
        # Read after the counting, which is slow, and together with their revision.
        saved = self._project.labels().get(entry.name, {})
        width, height = self._open(entry).size
        return {
            "width": width,
            "height": height,
            "revision": revision(saved),
            "zones": json.loads(self._project.zones(entry) or '{"features": []}')["features"],
            "layers": [
                {
                    "label": layer.label,
                    "problem": layer.problem,
                    "model": layer.counted and self._shown(layer.label, layer.counted, layout),
                    "saved": (dots := saved.get(layer.label)) and _described(dots, layout),
                }
                for layer in layers
            ],
        }

    def _shown(self, label: str, count: Count, layout: Layout | None) -> dict[str, Any]:
        boxes = count.points if count.sizes is None else np.hstack([count.points, count.sizes])
        heat = None
        if count.density is not None:
            size = (count.density.shape[1], count.density.shape[0])
            png = draw.encoded(draw.heat_map(count.density, size), "PNG")
            heat = "data:image/png;base64," + base64.b64encode(png).decode()
        return {
            "name": count.model,
            "count": count.count,
            "low": count.low,
            "high": count.high,
            "threshold": None if heat else self._roster.counter(label).info.settings.threshold,
            "dots": boxes.astype(np.float64).round(1).tolist(),
            "heat": heat,
            "zones": _in_zones(layout, count.points, count.density),
        }

    def correct(
        self, entry: Entry, seen: str, changes: Mapping[str, Dots | None]
    ) -> dict[str, Any]:
        layout = self._fitting_layout(entry)
        zones = {n: _in_zones(layout, dots.boxes[:, :2]) for n, dots in changes.items() if dots}
        return {"revision": self._project.save(entry, seen, changes), "zones": zones}

    def set_zones(self, entry: Entry, features: list[dict[str, Any]]) -> None:
        zones = {"type": "FeatureCollection", "features": features} if features else None
        if zones:
            lay_out(read_zones(zones), self._open(entry))
        self._project.save_zones(entry, zones)

    def _results(self, entry: Entry, layers: list[Layer]) -> dict[str, Count]:
        """The user's dots where there are some, and elsewhere the model's count."""
        layout, counts = self._layout(entry), {}
        for layer in layers:
            count = layer.counted
            if layer.dots:
                points, size = layer.dots.boxes[:, :2], self._open(entry).size
                count = Count(len(points), points, *size, _CORRECTED, source=entry.name)
            if count:
                zones = layout.measure(count.points, count.density) if layout else {}
                counts[layer.label] = replace(count, prompt=layer.label, **zones)
        return counts

    def records(self, entry: Entry, labels: Sequence[str], threshold: float | None) -> list[Record]:
        try:
            layers = self._layers(entry, labels, threshold)
            counts = self._results(entry, layers)
        except CountlensError as error:
            return [{"source": entry.name, "error": str(error)}]
        return [
            counts[layer.label].to_dict()
            if layer.label in counts
            else {"source": entry.name, "prompt": layer.label, "error": layer.problem}
            for layer in layers
        ]

    def overlay(self, entry: Entry, labels: Sequence[str], threshold: float | None) -> bytes:
        counts = list(self._results(entry, self._layers(entry, labels, threshold)).values())
        if not counts:
            raise UsageError(f"{entry.name}: nothing is counted in it yet")
        return draw.encoded(paint(self._open(entry), counts))


def preview(picture: Picture, side: int) -> bytes:
    """Upright and as a JPEG, since browsers show neither TIFF nor HEIC."""
    shrink = min(1, side / max(picture.size))
    width, height = (max(1, round(shrink * length)) for length in picture.size)
    return draw.encoded(Image.fromarray(picture.view((width, height)).pixels))


def _described(dots: Dots, layout: Layout | None) -> dict[str, Any]:
    zones = _in_zones(layout, dots.boxes[:, :2])
    return {"dots": dots.listed(), "checked": dots.checked, "zones": zones}


def _in_zones(
    layout: Layout | None, points_xy: Floats, density: Floats | None = None
) -> dict[str, float]:
    return layout.measure(points_xy, density)["zones"] if layout else {}
