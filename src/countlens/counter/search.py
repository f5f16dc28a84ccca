"""Finding the objects of one picture: a first look at all of it, then closer looks where needed."""

import math
from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple

import numpy as np

from countlens import tiling
from countlens.backends import PointBackend
from countlens.config import Settings
from countlens.counter import rules
from countlens.counter.rules import Found
from countlens.errors import ModelError, PictureError
from countlens.models.w2net.captions import Caption
from countlens.pictures import Picture
from countlens.tiling import Tile, Window

_MOST_PIXELS_AT_ONCE = 12e6

# Sizes are in working pixels.
_SMALL = 16
_SMALL_OBJECTS_NEEDED = 2
_HINT_SHARE = 0.6  # of the threshold: enough to look closer, not enough to count
_NO_MORE_DETAIL = 0.75  # from this scale on, a closer look would only enlarge the same pixels
_HIDDEN_DETAIL = 0.2  # below this scale, objects that are clear in the photo may leave no hint
_FULL_SHARE = 0.6  # of the most that one pass can count
_MARGIN = 48
_TILE_SIDE = 800  # where a given scale makes the picture too large for one pass
_SEAM_SLACK = 4
_SAME_IN_TWO_LOOKS = 0.3
_NOTHING = Found(np.empty((0, 2)), np.empty((0, 2)), np.empty(0, np.float32))


class _Look(NamedTuple):
    found: Found
    wants_closer: bool


class Search:
    """Each caption decides for itself where to look closer; captions share the passes."""

    def __init__(
        self, backend: PointBackend, picture: Picture, settings: Settings, turn: Lock
    ) -> None:
        """`turn` is held while the network runs."""
        self._backend, self._picture, self._settings, self._turn = backend, picture, settings, turn
        self.scale = tiling.working_scale(picture.size, settings)

    def find(self, captions: list[Caption]) -> list[Found]:
        settings, whole = self._settings, Window(0, 0, *self._picture.size)
        everything = self._descend(whole, self.scale, captions, settings.tile == "auto")
        # FSC-147's protocol: once only, and without overlap.
        limit = settings.quarter_above or np.inf
        if many := [n for n, found in enumerate(everything) if len(found.scores) > limit]:
            quarters = [
                self._descend(
                    q, tiling.working_scale(q.size_wh, settings), [captions[n] for n in many], False
                )
                for q in tiling.quarters(self._picture.size)
            ]
            for number, parts in zip(many, zip(*quarters, strict=True), strict=True):
                everything[number] = Found.joined(list(parts))
        return everything

    def _descend(
        self, window: Window, scale: float, captions: list[Caption], tiled: bool
    ) -> list[Found]:
        # A model that was trained on tiles of a mosaic has never seen much more at once.
        most = 2 * _TILE_SIDE**2 if self._settings.metres_per_pixel else _MOST_PIXELS_AT_ONCE
        if tiled and math.prod(self._working_size(window, scale)) > most:
            everything = [_NOTHING] * len(captions)
            side, margin = math.ceil(_TILE_SIDE / scale), round(2 * _MARGIN / scale)
            for tile in _tiles(window, side, margin):
                answers = self._descend(tile.seen, scale, captions, True)
                for number, found in enumerate(answers):
                    everything[number] = _add(everything[number], _owned(found, tile, scale))
            return everything
        looks = self._look(window, scale, captions)
        everything = [look.found for look in looks]
        closer = [n for n, look in enumerate(looks) if look.wants_closer and tiled]
        if not closer:
            return everything
        margin = round(_MARGIN / (2 * scale))
        # What is wider than both margins may be cut by a tile, so this look keeps it.
        for number in closer:
            found = everything[number]
            everything[number] = found.where(found.sizes_wh.max(1) > 1.6 * margin)
        side = max(1, -(-max(window.size_wh) // 2))
        for tile in _tiles(window, side, margin):
            answers = self._descend(tile.seen, 2 * scale, [captions[n] for n in closer], True)
            for number, found in zip(closer, answers, strict=True):
                found = _owned(found.where(found.sizes_wh.max(1) < 2.4 * margin), tile, 2 * scale)
                everything[number] = _add(everything[number], found)
        return everything

    def _working_size(self, window: Window, scale: float) -> tuple[int, int]:
        multiple, least = self._backend.size_multiple, self._backend.smallest_side
        return tiling.working_size(window.size_wh, scale, multiple, least)

    def _look(self, window: Window, scale: float, captions: list[Caption]) -> list[_Look]:
        """One pass of the network."""
        backend, settings, extent = self._backend, self._settings, window.size_wh
        size = self._working_size(window, scale)
        if size[0] * size[1] > _MOST_PIXELS_AT_ONCE:
            raise PictureError(f"{size[0]} x {size[1]} is too large to count; give a smaller scale")
        view = self._picture.view(size, window)
        if view.blank:
            return [_Look(_NOTHING, False)] * len(captions)
        with self._turn:
            answers = backend.run(view.pixels, captions, settings.queries)
        looks = []
        for caption, (token_scores, boxes, capacity) in zip(captions, answers, strict=True):
            if not (np.isfinite(token_scores).all() and np.isfinite(boxes).all()):
                raise ModelError("the model gave scores that are no numbers; it is damaged")
            scores = rules.query_scores(token_scores, caption, settings.rule)
            if view.coverage is not None:
                x, y = (boxes[:, :2] * size).astype(np.intp).clip(0, np.subtract(size, 1)).T
                scores = scores * (view.coverage[y, x] > 127)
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


def _tiles(window: Window, side: int, margin: int) -> Iterator[Tile]:
    for tile in tiling.tiles(window.size_wh, side, margin):
        yield Tile(*(part.shifted(window.left, window.top) for part in tile))


def _owned(found: Found, tile: Tile, scale: float) -> Found:
    """With some slack, so that two tiles cannot both leave an object to the other."""
    first, last = np.reshape(tile.owned, (2, 2)) + np.array([[-1], [1]]) * _SEAM_SLACK / scale
    return found.where(((found.points_xy >= first) & (found.points_xy <= last)).all(1))


def _add(known: Found, new: Found) -> Found:
    """Best first; what both hold counts once. Only neighbours are compared, to save time."""
    if not len(new.scores):
        return known
    first = (new.points_xy - new.sizes_wh / 2).min(0) - known.sizes_wh / 2
    last = (new.points_xy + new.sizes_wh / 2).max(0) + known.sizes_wh / 2
    near = ((known.points_xy >= first) & (known.points_xy <= last)).all(1)
    merged = rules.union(known.where(near), new, _SAME_IN_TWO_LOOKS)
    return rules.merge_duplicates(Found.joined([known.where(~near), merged]), None)
