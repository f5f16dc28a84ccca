"""Pictures, captions and targets for W2-Net."""

import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from countlens import tiling
from countlens.config import Phrase, Settings
from countlens.data import Objects, Sample
from countlens.errors import PromptError
from countlens.media import Size, load_picture, resized
from countlens.models.w2net.captions import Caption
from countlens.models.w2net.frozen import Encoders
from countlens.result import Floats, Pixels
from countlens.training.augment import augment, zoomed
from countlens.training.recipe import PointTraining, Source

_SHARED_OBJECT_PIXELS = 2
_PHRASES_FOR_EMPTY_PICTURE = 2
_ASKED_FOR_ABSENT = 0.3  # of the pictures
_GREY = 120


class View(NamedTuple):
    pixels: Pixels
    captions: list[Caption]
    # The fields of PointTargets, as arrays: a loader process is slow to send many small tensors.
    targets: list[tuple[Floats, ...]]


class Viewer:
    def __init__(
        self,
        training: PointTraining,
        settings: Settings,
        phrases: dict[str, Phrase],
        absent: dict[str, list[Phrase]],
        encoders: Encoders,
    ) -> None:
        """`absent` holds, for each set's path, other sets' phrases that its pictures lack."""
        self._training, self._settings, self._absent = training, settings, absent
        self._phrases, self._encoders = phrases, encoders

    def __call__(
        self, source: Source, sample: Sample, random: np.random.Generator, crop: Size | None
    ) -> View:
        training, objects = self._training, sample.answers(self._phrases)
        if training.box_size:
            objects = {
                phrase: Objects(
                    found.points_xy, np.nan_to_num(found.sizes_wh, nan=training.box_size)
                )
                for phrase, found in objects.items()
            }
        picture = load_picture(sample.image)
        if crop:
            pixels, box = self._crop(picture, crop, source.zoom or training.zoom, random)
            objects = {phrase: cropped(found, box) for phrase, found in objects.items()}
            extent, flipped = tuple(box[2:] - box[:2]), training.flip and random.random() < 0.5
        else:
            number = int(random.integers(training.views))
            pixels = self._fixed_view(picture, sample.image.name, number)
            extent, flipped = picture.size, training.flip and number % 2 == 1
        asked = list(objects)
        most = _PHRASES_FOR_EMPTY_PICTURE if sample.holds_nothing else training.most_captions
        if most:
            asked = [asked[n] for n in random.permutation(len(asked))[:most]]
        if (absent := self._absent[source.path]) and random.random() < _ASKED_FOR_ABSENT:
            asked.append(absent[random.integers(len(absent))])
            objects = {asked[-1]: Objects()} | objects
        return View(
            pixels[:, ::-1].copy() if flipped else pixels,
            [self._caption(phrase, random) for phrase in asked],
            [point_targets(objects, phrase, extent, flipped) for phrase in asked],
        )

    def _fixed_view(self, picture: Image.Image, name: str, number: int) -> Pixels:
        # Seeded by the view alone, so that its pixels, and so its features, come again.
        fixed = np.random.default_rng([zlib.crc32(name.encode(errors="replace")), number])
        side = int(fixed.choice(self._training.sides)) if self._training.sides else None
        scale = tiling.working_scale(picture.size, self._settings.override(side=side))
        return augment(resized(picture, self._size(picture.size, scale)), self._training, fixed)

    def _crop(
        self,
        picture: Image.Image,
        crop: Size,
        zooms: tuple[float, float],
        random: np.random.Generator,
    ) -> tuple[Pixels, Floats]:
        """Pixels, and their box in the picture. A smaller picture lies on a grey ground."""
        scale = tiling.working_scale(picture.size, self._settings)
        scales = (scale * zooms[0], scale * zooms[1])
        size = np.array(zoomed(picture.size, scales, self._training.stretch, random))
        sides = np.array(self._size(crop, 1))
        corner = np.rint(random.random(2) * (size - sides)).astype(int)
        first, last = corner.clip(0), np.minimum(corner + sides, size)
        to_picture = np.tile(picture.size / size, 2)
        seen = np.minimum(np.r_[first, last] * to_picture, np.tile(picture.size, 2))
        part = augment(resized(picture, tuple(last - first), tuple(seen)), self._training, random)
        margins = np.transpose([first - corner, corner + sides - last])[::-1]
        pixels = np.pad(part, [*margins, (0, 0)], constant_values=_GREY)
        return pixels, np.r_[corner, corner + sides] * to_picture

    def _size(self, size_wh: tuple[int, int], scale: float) -> tuple[int, int]:
        multiple, least = self._encoders.size_multiple, self._encoders.smallest_side
        return tiling.working_size(size_wh, scale, multiple, least)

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


def cropped(objects: Objects, box: Floats) -> Objects:
    """Those whose point lies in the box, from its corner, with their own boxes cut to it."""
    points, extent = objects.points_xy - box[:2], box[2:] - box[:2]
    inside = ((points >= 0) & (points <= extent)).all(1)
    points, sizes = points[inside], objects.sizes_wh[inside]
    first, last = ((points + sign * sizes / 2).clip(0, extent) for sign in (-1, 1))
    return Objects(np.where(np.isnan(sizes), points, (first + last) / 2), last - first)


def point_targets(
    objects: dict[Phrase, Objects], phrase: Phrase, size_wh: tuple[int, int], flipped: bool
) -> tuple[Floats, ...]:
    own = objects[phrase]
    others_xy = Objects.joined(
        [found for name, found in objects.items() if name != phrase]
    ).points_xy
    # Expressions can share an object; then it must not repel its own match.
    others_xy = others_xy[KDTree(own.points_xy).query(others_xy)[0] > _SHARED_OBJECT_PIXELS]
    points, negatives = ((xy / size_wh).clip(0, 1) for xy in (own.points_xy, others_xy))
    if flipped:
        points, negatives = ((1, 0) + xy * (-1, 1) for xy in (points, negatives))
    return tuple(xy.astype(np.float32) for xy in (points, own.sizes_wh / size_wh, negatives))
