"""Choosing a point model's threshold and merging of duplicates on validation pictures."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from countlens.config import Settings
from countlens.counter.rules import Found, merge_duplicates
from countlens.metrics import Matches, match_points
from countlens.scoring import Outcome

LOWEST_THRESHOLD = 0.05
_THRESHOLDS = np.arange(LOWEST_THRESHOLD, 0.81, 0.025).round(3).tolist()
_OVERLAPS = (None, 0.5, 0.3)


def rated_settings(
    candidates: list[Outcome], settings: Settings
) -> Iterator[tuple[float, Settings]]:
    """Variants of `settings` with their mean F1 over phrases.

    `candidates` were counted at the lowest threshold, without merging.
    """
    for overlap in _OVERLAPS:
        by_phrase: dict[str | None, list[Matches]] = defaultdict(
            lambda: [Matches()] * len(_THRESHOLDS)
        )
        for outcome in candidates:
            pooled = by_phrase[outcome.count.prompt]
            pooled[:] = map(
                Matches.__add__, pooled, _matches_by_threshold(outcome, overlap), strict=True
            )
        # A phrase with nothing to find would score 1 for any threshold that is high enough.
        present = [row for row in by_phrase.values() if row[0].true] or list(by_phrase.values())
        f1 = np.mean([[matches.f1 for matches in row] for row in present], axis=0)
        # Smoothed, so that the middle of a plateau wins over a lucky spike.
        smooth = np.convolve(np.pad(f1, 1, "edge"), (0.25, 0.5, 0.25), "valid")
        best = np.flatnonzero(smooth == smooth.max())
        chosen = {"threshold": _THRESHOLDS[best[len(best) // 2]], "merge_overlap": overlap}
        yield float(smooth.max()), settings.replace(**chosen)


def _matches_by_threshold(outcome: Outcome, overlap: float | None) -> list[Matches]:
    count, truth = outcome.count, outcome.truth
    assert count.sizes is not None and count.scores is not None
    found = merge_duplicates(Found(count.points, count.sizes, count.scores), overlap)
    numbers = [int((found.scores > threshold).sum()) for threshold in _THRESHOLDS]
    size = (count.width, count.height)
    matches = {
        number: match_points(found.points_xy[:number], truth.points_xy, truth.sizes_wh, size)
        for number in set(numbers)
    }
    return [matches[number] for number in numbers]
