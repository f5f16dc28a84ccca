"""Pictures, captions and targets for W2-Net."""

import zlib
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from countlens import tiling
from countlens.config import Phrase, Settings
from countlens.data import Objects, Sample
from countlens.errors import PromptError
from countlens.media import load_picture, resized
from countlens.models.w2net.captions import Caption
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.matcher import PointTargets
from countlens.result import Pixels
from countlens.training.augment import augment
from countlens.training.recipe import PointTraining

_SHARED_OBJECT_PIXELS = 2
_PHRASES_FOR_EMPTY_PICTURE = 2


class View(NamedTuple):
    pixels: Pixels
    captions: list[Caption]
    targets: list[PointTargets]


class Viewer:
    def __init__(
        self,
        training: PointTraining,
        settings: Settings,
        phrases: dict[str, Phrase],
        encoders: Encoders,
    ) -> None:
        self._training, self._settings = training, settings
        self._phrases, self._encoders = phrases, encoders

    def __call__(self, sample: Sample, random: np.random.Generator) -> View:
        training, picture = self._training, load_picture(sample.image)
        number = int(random.integers(training.views))
        # Seeded by the view alone, so that its pixels, and so its features, come again.
        fixed = np.random.default_rng(
            [zlib.crc32(sample.image.name.encode(errors="replace")), number]
        )
        side = int(fixed.choice(training.sides)) if training.sides else None
        scale = tiling.working_scale(picture.size, self._settings.override(side=side))
        size = tiling.working_size(
            picture.size, scale, self._encoders.size_multiple, self._encoders.smallest_side
        )
        pixels = augment(resized(picture, size), training, fixed)
        flipped = training.flip and number % 2 == 1
        objects = sample.answers(self._phrases)
        if training.box_size:
            objects = {
                phrase: Objects(
                    found.points_xy, np.nan_to_num(found.sizes_wh, nan=training.box_size)
                )
                for phrase, found in objects.items()
            }
        asked = list(objects)
        if sample.holds_nothing:
            asked = [asked[n] for n in random.permutation(len(asked))[:_PHRASES_FOR_EMPTY_PICTURE]]
        return View(
            pixels[:, ::-1].copy() if flipped else pixels,
            [self._caption(phrase, random) for phrase in asked],
            [point_targets(objects, phrase, picture.size, flipped) for phrase in asked],
        )

    def _caption(self, phrase: Phrase, random: np.random.Generator) -> Caption:
        others = []
        if self._training.all_classes_in_caption:
            texts = [other.text for other in self._phrases.values() if other != phrase]
            others = random.permutation(texts).tolist()
        while others:
            place = random.integers(len(others) + 1)
            try:
                return self._encoders.captioner(phrase, others[:place], others[place:])
            except PromptError:  # too long
                others.pop()
        return self._encoders.captioner(phrase)


def point_targets(
    objects: dict[Phrase, Objects], phrase: Phrase, size_wh: tuple[int, int], flipped: bool
) -> PointTargets:
    own = objects[phrase]
    others_xy = Objects.joined(
        [found for name, found in objects.items() if name != phrase]
    ).points_xy
    # Expressions can share an object; then it must not repel its own match.
    others_xy = others_xy[KDTree(own.points_xy).query(others_xy)[0] > _SHARED_OBJECT_PIXELS]
    points, negatives = ((xy / size_wh).clip(0, 1) for xy in (own.points_xy, others_xy))
    if flipped:
        points, negatives = ((1, 0) + xy * (-1, 1) for xy in (points, negatives))
    arrays = (points, own.sizes_wh / size_wh, negatives)
    return PointTargets(*(torch.tensor(values, dtype=torch.float32) for values in arrays))
