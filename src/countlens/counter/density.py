"""Counting by density map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from countlens import phrases, tiling, vocabulary
from countlens.backends import DensityBackend, DensityMaps
from countlens.config import ModelInfo, Settings
from countlens.counter.base import Counter, Prompt, prompt_text
from countlens.errors import ModelError, PictureError, PromptError, UsageError
from countlens.pictures import Picture, View
from countlens.placement import place_points

_STRIDE = 8
_SIZE_MULTIPLE = 16
_TILE_SIDE = 1536
_TILE_MARGIN = 192  # beyond what a cell can see, so that tiles join without a seam
_MOST_PIXELS = 400e6  # or a picture's own size, if that is more
_MOST_UNTILED_PIXELS = 64e6
_MOST_OBJECTS = 10e6

# The working scale is changed when the median head, in pixels, lies outside this range.
_HEAD_SIZES = (7.5, 32.0)
_WANTED_HEAD_SIZES = (10.5, 24.0)
# A strongly shrunk picture loses its smallest heads, and the median of the rest looks fine.
_STRONGLY_SHRUNK = 0.5
_SAFELY_SHRUNK_HEAD = 20.0
_NEARLY_WHOLE = 0.7
_MOST_RESCALINGS = 3
_LARGEST_SCALE = 2.0
_SMALLEST_SIDE = 128


class DensityCounter(Counter):
    def __init__(self, name: str, info: ModelInfo, backend: DensityBackend) -> None:
        super().__init__(name, info)
        self.backend = backend

    def _check(
        self, prompts: Sequence[Prompt], exclude: Sequence[str], settings: Settings
    ) -> Settings:
        counts_people = any(phrases.means_crowd(known.text) for known in self.info.vocabulary)
        for text in map(prompt_text, prompts):
            if text is None or (not counts_people and vocabulary.known_phrase(self.info, text)):
                continue
            if not (phrases.means_crowd(text) and counts_people):
                raise PromptError(
                    f"'{self.name}' is a density model and cannot follow the phrase "
                    f"'{text[:80]}'; leave out the prompt, or the model"
                )
        if exclude:
            raise UsageError(f"'{self.name}' counts by density, so it has no objects to exclude")
        return settings.replace(threshold=self.info.settings.threshold)  # it has no use for one

    def _count(
        self,
        picture: Picture,
        prompts: Sequence[Prompt],
        exclude: Sequence[str],
        settings: Settings,
    ) -> list[tuple[str, dict[str, Any]]]:
        scale = tiling.working_scale(picture.size, settings)
        if settings.resize == "heads" and settings.scale is None:
            scale, maps = self._follow_heads(picture, scale, settings)
        else:
            maps = self._run(picture, scale, settings)
        total = round(float(maps.density.sum(dtype=np.float64)), 2)
        if not 0 <= total < _MOST_OBJECTS:
            raise ModelError(f"'{self.name}' gave the count {total}; its weights are damaged")
        points = place_points(maps.density, round(total), picture.size)
        fields = {"count": total, "points": points, "density": maps.density, "scale": scale}
        return [("", fields)] * len(prompts)

    def _follow_heads(
        self, picture: Picture, scale: float, settings: Settings
    ) -> tuple[float, DensityMaps]:
        """Count again, nearer or farther, until the heads have a size that the network knows."""
        area = math.prod(picture.size)
        smallest = min(scale, _SMALLEST_SIDE / math.sqrt(area))
        largest = min(_LARGEST_SCALE, 0.99 * math.sqrt(_most_pixels(picture, settings) / area))
        shrunk = scale < _STRONGLY_SHRUNK
        scale = min(max(scale, picture.least_first_scale), largest)
        maps = self._run(picture, scale, settings)
        for _ in range(_MOST_RESCALINGS):
            head = median_head_size(maps)
            if head is None:
                break
            better = float(np.clip(_better_scale(scale, head, shrunk), smallest, largest))
            if math.isclose(better, scale, rel_tol=0.1):
                break
            scale, maps = better, self._run(picture, better, settings)
        return scale, maps

    def _run(self, picture: Picture, scale: float, settings: Settings) -> DensityMaps:
        width, height = size = tiling.working_size(picture.size, scale, _SIZE_MULTIPLE)
        if width * height > _most_pixels(picture, settings):
            raise PictureError(f"{width} x {height} is too large to count; give a smaller scale")
        if settings.tile == "off" or width * height <= _TILE_SIDE**2:
            return self._maps(picture.view(size), settings)
        to_picture = np.tile(np.divide(picture.size, size), 2)
        joined: list[np.ndarray] = []
        for seen, owned in tiling.tiles(size, _TILE_SIDE, _TILE_MARGIN, _SIZE_MULTIPLE):
            box = np.minimum(seen * to_picture, np.tile(picture.size, 2))
            view = picture.view(seen.size_wh, tuple(box))
            if view.blank and joined:
                continue
            parts = self._maps(view, settings)
            found = [part for part in parts if part is not None]
            joined = joined or [
                np.zeros((height // _STRIDE, width // _STRIDE), "f4") for _ in found
            ]
            for whole, part in zip(joined, found, strict=True):
                whole[_cells(owned)] = part[_cells(owned.shifted(-seen.left, -seen.top))]
        return DensityMaps(*joined)

    def _maps(self, view: View, settings: Settings) -> DensityMaps:
        with self._turn:
            maps = self.backend.run(view.pixels)
        # A softplus is never quite zero, and over a large empty picture that adds up to people.
        density = maps.density * (maps.density >= settings.density_floor)
        density *= settings.density_gain
        if view.coverage is not None:
            cells = view.coverage.reshape(len(density), _STRIDE, -1, _STRIDE)
            density *= cells.mean((1, 3), np.float32) / 255
        return maps._replace(density=density)


def _most_pixels(picture: Picture, settings: Settings) -> float:
    tiled = max(_MOST_PIXELS, 1.05 * math.prod(picture.size))  # sizes are rounded
    return tiled if settings.tile == "auto" else _MOST_UNTILED_PIXELS


def _better_scale(scale: float, head: float, shrunk: bool) -> float:
    """`head` is the median size at `scale`; `shrunk` tells that the first look hid much detail."""
    if shrunk and scale < _NEARLY_WHOLE and head < _SAFELY_SHRUNK_HEAD:
        closer = scale * _WANTED_HEAD_SIZES[1] / head
        return closer if closer < _NEARLY_WHOLE else 1.0
    if _HEAD_SIZES[0] <= head <= _HEAD_SIZES[1]:
        return scale
    return scale * float(np.clip(head, *_WANTED_HEAD_SIZES)) / head


def _cells(window: tiling.Window) -> tuple[slice, slice]:
    return tiling.Window(*(edge // _STRIDE for edge in window)).slices


def median_head_size(maps: DensityMaps) -> float | None:
    """In working pixels, over the heads that were seen; None if there are none."""
    if maps.log_head_size is None or not maps.density.sum() >= 0.5:
        return None
    seen = maps.density > 0
    sizes, weights = maps.log_head_size[seen], maps.density[seen]
    median = np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf")
    return math.exp(median)
