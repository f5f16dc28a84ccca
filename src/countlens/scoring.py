"""Scoring a counter against labels, through the same calls that count a user's pictures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from countlens import metrics, ranges
from countlens.config import Calibration
from countlens.counter.base import Counter, Options, Prompt
from countlens.data import Objects, Sample
from countlens.result import Count

MOST_GROUPS = 50  # beyond this, a table by phrase or tag is no summary

Question = tuple[Prompt, Objects]  # what is asked, and the right answer


@dataclass(frozen=True)
class Outcome:
    """One picture and prompt. The count has lost its picture and map, to keep memory flat."""

    sample: Sample
    prompt: Prompt
    count: Count
    truth: Objects

    @property
    def matches(self) -> metrics.Matches:
        size = (self.count.width, self.count.height)
        return metrics.match_points(
            self.count.points, self.truth.points_xy, self.truth.sizes_wh, size
        )


def predict(
    counter: Counter,
    samples: Iterable[Sample],
    questions_for: Callable[[Sample], list[Question]],
    **options: Unpack[Options],
) -> list[Outcome]:
    outcomes = []
    for sample in samples:
        if questions := questions_for(sample):
            counts = counter.count_each(sample.image, [q[0] for q in questions], **options)
            outcomes += [
                Outcome(sample, prompt, replace(count, painter=None, density=None), truth)
                for count, (prompt, truth) in zip(counts, questions, strict=True)
            ]
    return outcomes


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Count errors; the range's coverage where there is one; localisation for point models."""
    true = [len(outcome.truth) for outcome in outcomes]
    figures: dict[str, Any] = {
        "items": len(outcomes),
        "mean_true": (mean := sum(true) / len(true)),
        "mae_of_mean": sum(abs(n - mean) for n in true) / len(true),
        **metrics.count_errors([outcome.count.count for outcome in outcomes], true),
    }
    ranges = [
        (outcome.count.low, len(outcome.truth), outcome.count.high)
        for outcome in outcomes
        if outcome.count.low is not None and outcome.count.high is not None
    ]
    if ranges:
        figures["range_coverage"] = sum(low <= n <= high for low, n, high in ranges) / len(ranges)
        figures["range_width"] = sorted(high - low for low, _, high in ranges)[len(ranges) // 2]
    if all(outcome.count.scores is not None for outcome in outcomes):
        figures |= _localisation(outcomes)
    return figures


def _localisation(outcomes: Sequence[Outcome]) -> dict[str, float]:
    ours = paper = fixed = metrics.Matches()
    for outcome in outcomes:
        count, true_xy = outcome.count, outcome.truth.points_xy
        assert count.sizes is not None
        size = (count.width, count.height)
        ours += outcome.matches
        paper += metrics.match_as_paper(count.points, count.sizes, true_xy, size)
        fixed += metrics.match_within(count.points, true_xy, metrics.fixed_radius(size))
    return {
        f"{name}{suffix}": getattr(matches, name)
        for suffix, matches in (("", ours), ("_paper", paper), ("_fixed", fixed))
        for name in ("precision", "recall", "f1")
    }


def calibrate(outcomes: Sequence[Outcome], power: float) -> Calibration | None:
    counts = [outcome.count.count for outcome in outcomes]
    return ranges.calibrate(counts, [len(outcome.truth) for outcome in outcomes], power)


def grouped(
    outcomes: Iterable[Outcome], key: Callable[[Outcome], str | None]
) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        if (name := key(outcome)) is not None:
            groups[name].append(outcome)
    return dict(sorted(groups.items()))
