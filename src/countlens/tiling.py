"""Working sizes and tiles. Nothing here knows of a model."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from countlens.config import Settings

_IIAO_LARGEST_SIDE = 5000


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def shifted(self, x: int, y: int) -> Window:
        return Window(self.left + x, self.top + y, self.right + x, self.bottom + y)


class Tile(NamedTuple):
    """`seen` goes through the network; only `owned`, inside it, counts. Owned parts partition."""

    seen: Window
    owned: Window


def working_scale(size_wh: tuple[int, int], settings: Settings) -> float:
    """The factor by which a picture is resized. For "heads" it is only the first try."""
    if settings.scale is not None:
        return settings.scale
    to_area = settings.side / math.sqrt(math.prod(size_wh))
    longest = settings.max_side / max(size_wh)
    return {
        "native": 1.0,
        "limit": min(1.0, to_area),
        "heads": min(1.0, to_area),
        "area": min(to_area, longest),
        "short_side": min(settings.side / min(size_wh), longest),
        "iiao": 0.8 if max(size_wh) > _IIAO_LARGEST_SIDE else 1.0,
    }[settings.resize]


def working_size(
    size_wh: tuple[int, int], scale: float, multiple: int = 1, least: int = 1
) -> tuple[int, int]:
    steps = (max(math.ceil(least / multiple), round(side * scale / multiple)) for side in size_wh)
    width, height = (multiple * count for count in steps)
    return width, height


def tiles(size_wh: tuple[int, int], side: int, margin: int, multiple: int = 1) -> Iterator[Tile]:
    """Tiles of near-equal size that own at most `side` pixels each way and see `margin` more."""

    def cuts(length: int) -> list[int]:
        parts = math.ceil(length / side)
        return [multiple * round(length / multiple * part / parts) for part in range(parts + 1)]

    width, height = size_wh
    for (top, bottom), (left, right) in product(pairwise(cuts(height)), pairwise(cuts(width))):
        seen = Window(
            max(0, left - margin),
            max(0, top - margin),
            min(width, right + margin),
            min(height, bottom + margin),
        )
        yield Tile(seen, Window(left, top, right, bottom))


def quarters(size_wh: tuple[int, int]) -> list[Window]:
    width, height = size_wh
    across, down = pairwise((0, width // 2, width)), pairwise((0, height // 2, height))
    return [Window(x[0], y[0], x[1], y[1]) for y, x in product(down, across)]
