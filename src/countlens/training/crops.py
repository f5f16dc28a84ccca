"""Augmented crops and their targets, for density models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from countlens import tiling
from countlens.config import Settings
from countlens.data import Sample
from countlens.media import load_picture, picture_size, resized
from countlens.models.iiao import targets
from countlens.result import Floats, Pixels
from countlens.training.augment import augment, zoomed
from countlens.training.picture_store import PictureStore
from countlens.training.recipe import DensityTraining

# In a dense crowd heads nearly touch, so their spacing gives their size. Wider spacing, in
# pixels of the original, says only that they are no larger.
_SIZE_PER_SPACING = 0.8
_DENSE_SPACING = 16
_LARGEST_GUESSED_SIZE = 40
_TRUST_IN_BOUND = 0.15
_SIGMA_PER_BOX = 0.12
_FILTER_REACH = 4  # in pixels of the crop


@dataclass(frozen=True)
class _Prepared:
    size_wh: tuple[int, int]
    points_xy: Floats
    spacing: Floats
    box_sizes: Floats  # NaN without a box


class Cropper:
    def __init__(self, training: DensityTraining, settings: Settings) -> None:
        self._training, self._settings = training, settings
        self._kept: dict[Path, _Prepared] = {}
        self._pictures = PictureStore(self._decode)

    def __call__(
        self, sample: Sample, zooms: tuple[float, float], random: np.random.Generator
    ) -> tuple[Pixels, Floats]:
        """Pixels (crop, crop, 3), and the three maps of DensityTargets (3, crop / 8, crop / 8)."""
        prepared, crop = self._prepare(sample), self._training.crop
        size = zoomed(prepared.size_wh, zooms, self._training.stretch, random)
        factors = np.divide(size, prepared.size_wh)
        width, height = (min(crop, side) for side in size)
        left, top = (int(random.integers(max(0, side - crop) + 1)) for side in size)
        share = self._training.on_objects
        if share and len(prepared.points_xy) and random.random() < share:
            corner = random.choice(prepared.points_xy) * factors - random.uniform(0, crop, 2)
            left, top = corner.clip(0, np.subtract(size, (width, height))).astype(int).tolist()
        box = np.array([left, top, left + width, top + height]) / np.tile(factors, 2)
        box = np.minimum(box, np.tile(prepared.size_wh, 2))
        pixels = self._cut(sample.image, box, (width, height))
        pixels = augment(pixels, self._training, random)
        maps = self._targets(prepared, factors, size, (left, top, width, height))
        pixels = np.pad(pixels, ((0, crop - height), (0, crop - width), (0, 0)))
        maps = np.pad(maps, [(0, 0), *((0, crop // targets.STRIDE - n) for n in maps.shape[1:])])
        if self._training.quarter_turns and random.random() < self._training.quarter_turns:
            turns = int(random.integers(1, 4))
            pixels, maps = np.rot90(pixels, turns), np.rot90(maps, turns, (1, 2))
        return (pixels[:, ::-1], maps[..., ::-1]) if random.random() < 0.5 else (pixels, maps)

    def _working_size(self, size_wh: tuple[int, int]) -> tuple[int, int]:
        return tiling.working_size(size_wh, tiling.working_scale(size_wh, self._settings))

    def _decode(self, image: Path) -> Pixels:
        picture = load_picture(image)
        return resized(picture, self._working_size(picture.size))

    def _cut(self, image: Path, box: Floats, size_wh: tuple[int, int]) -> Pixels:
        reach = _FILTER_REACH * max(1, (box[2] - box[0]) / size_wh[0])
        left, top = (box[:2] - reach).clip(0).astype(int)
        right, bottom = np.ceil(box[2:] + reach).astype(int)
        part = Image.fromarray(np.array(self._pictures[image][top:bottom, left:right]))
        return resized(part, size_wh, tuple(box - (left, top, left, top)))

    def _prepare(self, sample: Sample) -> _Prepared:
        if sample.image not in self._kept:
            original, objects = picture_size(sample.image), sample.all_objects
            size = self._working_size(original)
            factors = np.divide(size, original)
            points_xy = objects.points_xy * factors
            self._kept[sample.image] = _Prepared(
                size,
                points_xy,
                targets.neighbour_distances(points_xy),
                np.sqrt((objects.sizes_wh * factors).prod(1)),
            )
        return self._kept[sample.image]

    def _targets(
        self,
        prepared: _Prepared,
        factors: Floats,
        size_wh: tuple[int, int],
        window: tuple[int, int, int, int],
    ) -> Floats:
        zoom, boxed = factors.mean(), np.isfinite(prepared.box_sizes)
        guessed = np.minimum(_SIZE_PER_SPACING * prepared.spacing, _LARGEST_GUESSED_SIZE)
        sizes = zoom * np.where(boxed, prepared.box_sizes, guessed).clip(1)
        trust = np.where(boxed | (prepared.spacing < _DENSE_SPACING), 1, _TRUST_IN_BOUND)
        sigmas, radii = targets.kernel_sizes(zoom * prepared.spacing, self._training.kernel)
        # A large box has no one true centre pixel.
        wider = boxed & (_SIGMA_PER_BOX * sizes > sigmas)
        sigmas = np.where(wider, _SIGMA_PER_BOX * sizes, sigmas)
        radii = np.where(wider, np.ceil(2.5 * sigmas), radii)
        masses = np.stack([np.ones(len(sizes)), np.log(sizes), trust])
        maps = targets.density_maps(
            prepared.points_xy * factors, sigmas, radii, size_wh, window, masses
        )
        maps[1:] /= maps[0].clip(1e-12)
        return maps
