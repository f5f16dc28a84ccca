"""Count errors, and precision and recall of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from countlens.result import Floats


@dataclass(frozen=True)
class Matches:
    """Pooled over pictures by adding."""

    hits: int = 0
    predicted: int = 0
    true: int = 0

    def __add__(self, other: Self) -> Matches:
        return Matches(
            self.hits + other.hits, self.predicted + other.predicted, self.true + other.true
        )

    @property
    def precision(self) -> float:
        return self.hits / self.predicted if self.predicted else float(not self.true)

    @property
    def recall(self) -> float:
        return self.hits / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        total = self.predicted + self.true
        return 2 * self.hits / total if total else 1.0


def count_errors(predicted: Sequence[float], true: Sequence[float]) -> dict[str, float]:
    """MAE, RMSE, and the mean signed error, which is negative for undercounting."""
    errors = np.subtract(predicted, true, dtype=np.float64)
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.square(errors).mean())),
        "bias": float(errors.mean()),
    }


def grid_error(predicted_xy: Floats, true_xy: Floats, size_wh: tuple[int, int], cells: int) -> int:
    """Absolute count errors summed over a grid (GAME), where a miss cannot cancel a false find."""
    predicted, true = (
        np.histogramdd(xy.clip(0, size_wh), cells, [(0, side) for side in size_wh])[0]
        for xy in (predicted_xy, true_xy)
    )
    return int(np.abs(predicted - true).sum())


def fixed_radius(size_wh: tuple[int, int]) -> float:
    return 0.02 * float(np.hypot(*size_wh))


def match_points(
    predicted_xy: Floats, true_xy: Floats, true_sizes_wh: Floats, size_wh: tuple[int, int]
) -> Matches:
    """The largest one-to-one matching of predicted points with labels.

    A point must lie inside the label's box or, for a label without one (NaN sizes), within 2% of
    the picture's diagonal and half the median distance between neighbouring labels.
    """
    if not len(predicted_xy) or not len(true_xy):
        return Matches(0, len(predicted_xy), len(true_xy))
    radius = fixed_radius(size_wh)
    if len(true_xy) > 1:
        radius = min(radius, np.median(KDTree(true_xy).query(true_xy, 2)[0][:, 1]) / 2)
    boxed = np.isfinite(true_sizes_wh).all(1)
    reach = np.where(boxed, np.hypot(*true_sizes_wh.T) / 2, radius)
    near = KDTree(predicted_xy).query_ball_point(true_xy, reach)
    labels = np.repeat(np.arange(len(true_xy)), [len(found) for found in near])
    points = np.concatenate(near).astype(np.intp)
    outside = (np.abs(predicted_xy[points] - true_xy[labels]) > true_sizes_wh[labels] / 2).any(1)
    pairs = (labels[~outside], points[~outside])  # a comparison with NaN is never "outside"
    graph = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(true_xy), len(predicted_xy)))
    hits = int((maximum_bipartite_matching(graph.tocsr()) >= 0).sum())
    return Matches(hits, len(predicted_xy), len(true_xy))


def match_as_paper(
    predicted_xy: Floats, predicted_sizes_wh: Floats, true_xy: Floats, size_wh: tuple[int, int]
) -> Matches:
    """REC-8K's measure: within half the diagonal of the median predicted box, all normalised."""
    if not len(predicted_xy) or not len(true_xy):
        return Matches(0, len(predicted_xy), len(true_xy))
    sizes = predicted_sizes_wh / size_wh
    median_box = sizes[np.argsort(sizes.prod(1))[len(sizes) // 2]]
    return match_within(predicted_xy / size_wh, true_xy / size_wh, np.hypot(*median_box) / 2)


def match_within(predicted_xy: Floats, true_xy: Floats, radius: float) -> Matches:
    """Hungarian matching on distance; a pair is a hit when nearer than `radius`."""
    distances = cdist(predicted_xy, true_xy)
    hits = int((distances[linear_sum_assignment(distances)] < radius).sum())
    return Matches(hits, len(predicted_xy), len(true_xy))
