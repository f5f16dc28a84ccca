"""Finding the objects of one picture: a first look at all of it, then closer looks where needed."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from countlens import tiling
from countlens.backends import PointBackend
from countlens.config import Settings
from countlens.counter import rules
from countlens.counter.rules import Found
from countlens.errors import ModelError, PictureError
from countlens.media import resized
from countlens.models.w2net.captions import Caption
from countlens.tiling import Tile, Window

_MOST_PIXELS_AT_ONCE = 12e6
_MOST_CLOSER_LOOKS = 4  # each at twice the scale of the last

# Sizes are in working pixels.
_SMALL = 16
_SMALL_OBJECTS_NEEDED = 2
_HINT_SHARE = 0.6  # of the threshold: enough to look closer, not enough to count
_NO_MORE_DETAIL = 0.75  # from this scale on, a closer look would only enlarge the same pixels
_HIDDEN_DETAIL = 0.2  # below this scale, objects that are clear in the photo may leave no hint
_FULL_SHARE = 0.6  # of the most that one pass can count
_MARGIN = 48
_SEAM_SLACK = 4
_SAME_IN_TWO_LOOKS = 0.3


class _Look(NamedTuple):
    found: Found
    wants_closer: bool


class Search:
    """Each caption decides for itself where to look closer; captions share the passes."""

    def __init__(self, backend: PointBackend, picture: Image.Image, settings: Settings) -> None:
        self._backend, self._picture, self._settings = backend, picture, settings
        self.scale = tiling.working_scale(picture.size, settings)

    def find(self, captions: list[Caption]) -> list[Found]:
        settings, whole = self._settings, Window(0, 0, *self._picture.size)
        depth = _MOST_CLOSER_LOOKS if settings.tile == "auto" else 0
        everything = self._descend(whole, self.scale, captions, depth)
        # FSC-147's protocol: once only, and without overlap.
        limit = settings.quarter_above or np.inf
        if many := [n for n, found in enumerate(everything) if len(found.scores) > limit]:
            quarters = [
                self._descend(
                    q, tiling.working_scale(q.size_wh, settings), [captions[n] for n in many], 0
                )
                for q in tiling.quarters(self._picture.size)
            ]
            for number, parts in zip(many, zip(*quarters, strict=True), strict=True):
                everything[number] = Found.joined(list(parts))
        return everything

    def _descend(
        self, window: Window, scale: float, captions: list[Caption], depth: int
    ) -> list[Found]:
        looks = self._look(window, scale, captions)
        everything = [look.found for look in looks]
        closer = [n for n, look in enumerate(looks) if look.wants_closer and depth]
        if not closer:
            return everything
        margin = round(_MARGIN / (2 * scale))
        # What is wider than both margins may be cut by a tile, so this look keeps it.
        for number in closer:
            found = everything[number]
            everything[number] = found.where(found.sizes_wh.max(1) > 1.6 * margin)
        side = max(1, -(-max(window.size_wh) // 2))
        for tile in tiling.tiles(window.size_wh, side, margin):
            tile = Tile(*(part.shifted(window.left, window.top) for part in tile))
            answers = self._descend(tile.seen, 2 * scale, [captions[n] for n in closer], depth - 1)
            for number, found in zip(closer, answers, strict=True):
                slack = _SEAM_SLACK / (2 * scale)
                owned = (found.points_xy >= np.subtract(tile.owned[:2], slack)).all(1)
                owned &= (found.points_xy <= np.add(tile.owned[2:], slack)).all(1)
                found = found.where(owned & (found.sizes_wh.max(1) < 2.4 * margin))
                everything[number] = rules.union(everything[number], found, _SAME_IN_TWO_LOOKS)
        return everything

    def _look(self, window: Window, scale: float, captions: list[Caption]) -> list[_Look]:
        """One pass of the network."""
        backend, settings, extent = self._backend, self._settings, window.size_wh
        size = tiling.working_size(extent, scale, backend.size_multiple, backend.smallest_side)
        if size[0] * size[1] > _MOST_PIXELS_AT_ONCE:
            raise PictureError(f"{size[0]} x {size[1]} is too large to count; give a smaller scale")
        answers = backend.run(resized(self._picture, size, window), captions, settings.queries)
        looks = []
        for caption, (token_scores, boxes, capacity) in zip(captions, answers, strict=True):
            if not (np.isfinite(token_scores).all() and np.isfinite(boxes).all()):
                raise ModelError("the model gave scores that are no numbers; it is damaged")
            scores = rules.query_scores(token_scores, caption, settings.rule)
            queries = Found(
                boxes[:, :2].clip(0, 1) * extent + window[:2], boxes[:, 2:] * extent, scores
            )
            hints = queries.where(scores > _HINT_SHARE * settings.threshold)
            hints = rules.merge_duplicates(hints, settings.merge_overlap)
            found = hints.where(hints.scores > settings.threshold)
            small = (np.sqrt(hints.sizes_wh.prod(1)) * scale < _SMALL).sum()
            wants_closer = (
                scale < _HIDDEN_DETAIL
                or (scale < _NO_MORE_DETAIL and small >= _SMALL_OBJECTS_NEEDED)
                or (scale < 1 / _NO_MORE_DETAIL and len(found.scores) > _FULL_SHARE * capacity)
            )
            looks.append(_Look(found, bool(wants_closer and settings.scale is None)))
        return looks
