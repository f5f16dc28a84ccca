"""Points placed from a density map's mass, for drawing and correcting. They are no detections."""

import numpy as np

from countlens.result import Floats

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_CHILDREN = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
_AROUND = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


def place_points(density: Floats, number: int, size_wh: tuple[int, int]) -> Floats:
    """(number, 2) x, y in a picture of `size_wh`, spread as the mass of `density` (h, w) is."""
    if not number:
        return np.empty((0, 2))
    cells, shares = _apportion(density, number)
    around = np.pad(density, 1)[tuple((cells[:, None] + 1 + _AROUND).transpose(2, 0, 1))]  # (C, 9)
    centres = cells + 0.5 + around @ _AROUND / around.sum(1, keepdims=True).clip(1e-12)
    # Several points in one cell fan out on a spiral.
    rank = np.arange(number) - np.repeat(np.cumsum(shares) - shares, shares)
    radius = 0.6 * np.sqrt(rank / np.repeat(shares, shares))
    spiral = radius[:, None] * np.stack([f(rank * _GOLDEN_ANGLE) for f in (np.sin, np.cos)], 1)
    fractions_yx = (np.repeat(centres, shares, axis=0) + spiral) / density.shape
    return fractions_yx[:, ::-1].clip(0, 1) * size_wh


def _apportion(density: Floats, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Share `number` down a quadtree by largest remainder: cells (C, 2) and their shares (C,)."""
    levels, level = [], density.astype(np.float64) + 1e-12
    while level.shape != (1, 1):
        level = np.pad(level, [(0, side % 2) for side in level.shape])
        levels.append(level)
        level = level[::2, ::2] + level[::2, 1::2] + level[1::2, ::2] + level[1::2, 1::2]
    cells, shares = np.zeros((1, 2), np.intp), np.array([number])
    for level in reversed(levels):
        children = 2 * cells[:, None] + _CHILDREN  # (C, 4, 2)
        masses = level[children[..., 0], children[..., 1]]
        quotas = shares[:, None] * masses / masses.sum(1, keepdims=True)
        given = np.floor(quotas).astype(np.intp)
        ranks = np.argsort(np.argsort(given - quotas, axis=1), axis=1)
        given += ranks < (shares - given.sum(1))[:, None]
        cells, shares = children[given > 0], given[given > 0]
    return cells, shares
