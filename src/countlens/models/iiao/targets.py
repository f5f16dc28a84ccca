"""Gaussian density targets at 1/8 size that keep each head's whole mass."""

from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from countlens.result import Floats

STRIDE = 8
FIXED_SIGMA = 4.0
_FIXED_RADIUS = 7
_POINTS_AT_ONCE = 4096

Kernel = Literal["fixed", "adaptive"]


def neighbour_distances(points_xy: Floats) -> Floats:
    """Each point's mean distance to its (up to) three nearest; infinite for a lone point."""
    if len(points_xy) < 2:
        return np.full(len(points_xy), np.inf)
    distances, _ = KDTree(points_xy).query(points_xy, min(4, len(points_xy)))
    return distances[:, 1:].mean(1)


def kernel_sizes(distances: Floats, kernel: Kernel) -> tuple[Floats, Floats]:
    """Sigma and radius in pixels, from `neighbour_distances` at the working scale."""
    if kernel == "fixed":
        return np.full(len(distances), FIXED_SIGMA), np.full(len(distances), float(_FIXED_RADIUS))
    sigmas = np.where(np.isfinite(distances), np.clip(0.3 * distances, 1, 32), FIXED_SIGMA)
    return sigmas, np.ceil(3 * sigmas)


def density_maps(
    points_xy: Floats,
    sigmas: Floats,
    radii: Floats,
    size_wh: tuple[int, int],
    window: tuple[int, int, int, int],
    masses: Floats,
) -> Floats:
    """(K, h / 8, w / 8) maps of a window (left, top, w, h), one for each row of `masses` (K, N).

    Equal to building the whole picture's map, cropping it and summing 8 x 8 blocks. A Gaussian
    is the product of one profile along x and one along y, so that takes one matrix product.
    """
    left, top, width, height = window
    pixels_xy = np.clip(np.floor(points_xy), 0, np.subtract(size_wh, 1))
    reach = radii[:, None]
    near = (pixels_xy + reach >= (left, top)) & (pixels_xy - reach < (left + width, top + height))
    indices = np.flatnonzero(near.all(1))
    maps = np.zeros((len(masses), -(-height // STRIDE), -(-width // STRIDE)), np.float32)
    for start in range(0, len(indices), _POINTS_AT_ONCE):
        part = indices[start : start + _POINTS_AT_ONCE]
        along_x, along_y = (
            _profiles(pixels_xy[part, axis], sigmas[part], radii[part], size_wh[axis], *span)
            for axis, span in enumerate(((left, width), (top, height)))
        )
        maps += (along_y.T * masses[:, None, part]) @ along_x
    return maps


def _profiles(
    centres: Floats, sigmas: Floats, radii: Floats, length: int, start: int, extent: int
) -> Floats:
    """(N, cells): the share of each kernel in each cell of one axis of the window."""
    offsets = np.arange(-radii.max(), radii.max() + 1)
    positions = centres[:, None] + offsets
    inside = (np.abs(offsets) <= radii[:, None]) & (positions >= 0) & (positions < length)
    weights = np.exp(-0.5 * (offsets / sigmas[:, None]) ** 2) * inside
    weights /= weights.sum(1, keepdims=True)
    cells = -(-extent // STRIDE)
    shown = (positions >= start) & (positions < start + extent)
    slots = np.arange(len(centres))[:, None] * cells + (positions - start) // STRIDE
    sums = np.bincount(slots[shown].astype(np.intp), weights[shown], len(centres) * cells)
    return sums.reshape(-1, cells).astype(np.float64)
