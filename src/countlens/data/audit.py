"""`check`: what a data set holds, and all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from countlens.data.dataset import Dataset, Sample
from countlens.data.splits import sample_groups, small_copy
from countlens.errors import PictureError


def audited(dataset: Dataset) -> Dataset:
    """With the problems that only the pixels show, and without the pictures that are damaged."""
    whole, problems = [], list(dataset.problems)
    for sample in dataset.samples:
        try:
            small_copy(sample.image)
            whole.append(sample)
        except PictureError as error:
            problems.append(str(error))
    return replace(dataset, samples=whole, problems=[*problems, *_leaks(whole)])


def _leaks(samples: list[Sample]) -> Iterator[str]:
    if len({sample.split or "train" for sample in samples}) < 2:
        return
    copies: dict[int, dict[str, Sample]] = defaultdict(dict)
    for sample, group in zip(samples, sample_groups(samples, fixed_cameras=True), strict=True):
        copies[group].setdefault(sample.split or "train", sample)
    for by_split in copies.values():
        if len(by_split) > 1:
            first, *others = (str(sample.image) for sample in by_split.values())
            splits = " and ".join(by_split)
            yield f"{first}: the same photo is in {splits}, as {' and '.join(others)}"


def summary(dataset: Dataset) -> dict[str, Any]:
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in dataset.samples:
        for label, objects in sample.objects.items():
            labels[label].update(points=len(objects), pictures=int(bool(objects)))
    return {
        "kind": dataset.kind,
        "pictures": len(dataset.samples),
        "tiles_of_plots": sum(bool(sample.plot) for sample in dataset.samples),
        "empty_pictures": sum(bool(s.objects) and not s.all_objects for s in dataset.samples),
        "metres_per_pixel": dataset.metres_per_pixel,
        "splits": dict(Counter(sample.split for sample in dataset.samples if sample.split)),
        "labels": {label: dict(labels[label]) for label in sorted(labels)},
        "problems": dataset.problems,
    }
