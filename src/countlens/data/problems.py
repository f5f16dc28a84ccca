"""Points that look like slips of the hand."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from countlens.data.dataset import Sample
from countlens.data.folder import size_of
from countlens.result import Floats


def point_problems(sample: Sample) -> Iterator[str]:
    points_xy = sample.all_objects.points_xy
    # One pixel of slack: tools disagree on whether coordinates start at 0 or 1.
    outside = np.any((points_xy < -1) | (points_xy > size_of(sample.image)), axis=1)
    if outside.any():
        share = f"{outside.sum()} of {len(points_xy)}"
        yield f"{_place(sample, outside)}: {share} points lie outside it (still counted)"
    if sample.origin is None:  # a benchmark's labels are not the user's to mend
        return
    repeats = np.concatenate([_repeats(found.points_xy) for found in sample.objects.values()])
    if repeats.any():
        share = f"{repeats.sum()} of {len(points_xy)}"
        yield f"{_place(sample, repeats)}: {share} points are duplicates (still counted)"


def _repeats(points_xy: Floats) -> NDArray[np.bool_]:
    """The points that lie on the same pixel as an earlier one."""
    repeats = np.ones(len(points_xy), bool)
    repeats[np.unique(points_xy.round() @ (1, 1j), return_index=True)[1]] = False
    return repeats


def _place(sample: Sample, chosen: NDArray[np.bool_]) -> str:
    if sample.origin is None:
        return str(sample.image)
    numbers = (number for found in sample.origin.numbers.values() for number in found)
    return f"{sample.origin.name(sorted(set(compress(numbers, chosen))))}: {sample.image.name}"
