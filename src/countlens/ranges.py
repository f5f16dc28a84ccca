"""The 90% range of a count, by split conformal prediction."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from countlens.config import Calibration

COVERAGE = 0.9
LEAST_PICTURES = 19  # with fewer, the single largest error would set the range
_REACH = 2  # counts beyond this multiple of the largest calibrated one get no range


def calibrate(predicted: ArrayLike, true: ArrayLike, power: float) -> Calibration | None:
    """Fit on pictures kept out of training. Errors are taken to grow as count ^ `power`."""
    counts = np.asarray(predicted, np.float64)
    if len(counts) < LEAST_PICTURES:
        return None
    errors = np.sort(np.abs(counts - np.asarray(true)) / (counts + 1) ** power)
    # A rare phrase is mostly right at 0, which must not make all its counts look certain.
    margin = errors[math.ceil(COVERAGE * (len(errors) + 1)) - 1] or errors[-1]
    return Calibration(margin=margin, power=power, pictures=len(errors), largest_count=counts.max())


def widest(fits: Iterable[Calibration | None]) -> Calibration | None:
    """One range that holds for each set: pooled, an easy set would hide a hard one's misses."""
    if not (found := [fit for fit in fits if fit]):
        return None
    return max(found, key=lambda fit: fit.pictures).replace(margin=max(f.margin for f in found))


def count_range(count: float, calibration: Calibration | None) -> tuple[int | None, int | None]:
    if calibration is None or count > _REACH * (calibration.largest_count + 1):
        return None, None
    margin = calibration.margin * (count + 1) ** calibration.power
    # True counts are whole, so rounding inwards loses none; the count itself stays inside.
    low = min(math.ceil(count - margin), math.floor(count))
    return max(0, low), max(math.floor(count + margin), math.ceil(count))
