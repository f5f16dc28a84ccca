"""Rating a density model on validation pictures, and choosing its floor or gain there."""

import hashlib
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

from countlens import metrics
from countlens.backends import DensityBackend, DensityMaps
from countlens.config import ModelInfo
from countlens.counter.density import DensityCounter
from countlens.data import Sample
from countlens.result import Pixels
from countlens.scoring import Outcome, Question, predict

# Crops favour the objects, so a short run leaves a haze on the background that adds up.
_FLOORS = (0.0005, 0.004, 0.012, 0.03)
_GRIDS = (1, 4, 8)
_GAINS = [percent / 100 for percent in range(90, 111)]

Sets = dict[str, list[Sample]]
BySet = dict[str, list[Outcome]]


class Rated(NamedTuple):
    error: float
    info: ModelInfo
    by_set: BySet


class _Remembering:
    """A backend that runs once for the same pixels."""

    def __init__(self, backend: DensityBackend) -> None:
        self._backend = backend
        self._known: dict[bytes, DensityMaps] = {}

    def run(self, pixels: Pixels) -> DensityMaps:
        key = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
        if key not in self._known:
            self._known[key] = self._backend.run(pixels)
        return self._known[key]


def _total(sample: Sample) -> list[Question]:
    return [(None, sample.all_objects)]


def _relative_error(by_set: BySet, error: Callable[[Outcome], float]) -> float:
    """Each set's mean error over its mean count, so that a sparse set has its say."""
    return fmean(
        fmean(map(error, found)) / (fmean(len(outcome.truth) for outcome in found) + 1)
        for found in by_set.values()
    )


def rate(info: ModelInfo, backend: DensityBackend, sets: Sets) -> Rated:
    counter = DensityCounter("training", info, backend)
    by_set = {path: predict(counter, samples, _total) for path, samples in sets.items()}
    return Rated(_relative_error(by_set, _count_error), info, by_set)


def fit_floor(info: ModelInfo, backend: DensityBackend, sets: Sets) -> Rated:
    """With the floor that gives the least error in a grid."""
    models = [info.replace(settings=info.settings.replace(density_floor=f)) for f in _FLOORS]
    found: list[BySet] = [{path: [] for path in sets} for _ in models]
    for path, samples in sets.items():
        for sample in samples:
            once = _Remembering(backend)
            for model, by_set in zip(models, found, strict=True):
                by_set[path] += predict(DensityCounter("training", model, once), [sample], _total)
    errors = [_relative_error(by_set, _grid_error) for by_set in found]
    return min(map(Rated, errors, models, found, strict=True), key=lambda rated: rated.error)


def fit_gain(info: ModelInfo, backend: DensityBackend, sets: Sets) -> Rated:
    """With the factor on all counts that gives the least error. `info` has none yet."""
    once = _Remembering(backend)
    by_set = rate(info, once, sets).by_set
    gain = min(_GAINS, key=lambda gain: _relative_error(by_set, partial(_count_error, gain=gain)))
    return rate(info.replace(settings=info.settings.replace(density_gain=gain)), once, sets)


def _count_error(outcome: Outcome, gain: float = 1.0) -> float:
    return abs(gain * outcome.count.count - len(outcome.truth))


def _grid_error(outcome: Outcome) -> float:
    """On a few pictures, a model whose false finds cancel its misses can have the best MAE."""
    count, true_xy = outcome.count, outcome.truth.points_xy
    size = (count.width, count.height)
    return fmean(metrics.grid_error(count.points, true_xy, size, cells) for cells in _GRIDS)
