"""How large the labelled objects are, so that a model can be trained at a scale that suits them."""

import numpy as np
from scipy.spatial import KDTree

from countlens.data import Sample
from countlens.media import load_picture
from countlens.result import Floats

_PICTURES, _POINTS = 8, 200
_RADII = np.geomspace(1, 128, 22)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(12) / 12)
_EDGE_CONTRAST = 0.7


def object_size(samples: list[Sample]) -> float:
    """A typical object's width in pixels: that of its box, or a low estimate from the pictures."""
    holding = [sample for sample in samples if sample.all_objects]
    sizes = np.concatenate([np.sqrt(s.all_objects.sizes_wh.prod(1)) for s in holding])
    if np.isfinite(sizes).mean() > 0.5:
        return float(np.nanmedian(sizes))
    spread = holding[:: -(-len(holding) // _PICTURES)]
    contrast = np.mean([_contrast(sample) for sample in spread], 0)
    # The colour stops changing at the object's edge. Texture only makes the estimate smaller.
    width = 2 * _RADII[np.argmax(contrast >= _EDGE_CONTRAST * contrast.max())]
    # Faint objects on a varied ground seem larger, but none is wider than their spacing.
    points = [sample.all_objects.points_xy for sample in spread]
    spacing = np.concatenate([KDTree(xy).query(xy, 2)[0][:, 1] for xy in points])
    return float(min(width, max(2, np.quantile(spacing, 0.25, method="lower"))))


def _contrast(sample: Sample) -> Floats:
    """The mean difference in colour between the points and rings of growing radius round them."""
    picture, points_xy = load_picture(sample.image), sample.all_objects.points_xy
    centres = points_xy[:: -(-len(points_xy) // _POINTS)] @ (1, 1j)
    rings = centres[:, None, None] + np.append(0, _RADII)[:, None] * _DIRECTIONS
    rows, columns = rings.imag.clip(0, picture.height - 1), rings.real.clip(0, picture.width - 1)
    colours = np.asarray(picture)[rows.astype(int), columns.astype(int)].astype(float)
    return np.abs(colours[:, 1:] - colours[:, :1]).mean((0, 2, 3))
