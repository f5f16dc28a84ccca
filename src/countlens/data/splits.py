"""Training, validation and test parts that share no photo."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from countlens.data.dataset import SPLIT_NAMES, Dataset, Sample
from countlens.errors import DataError, PictureError, UsageError
from countlens.media import load_picture, thumbnail
from countlens.result import Pixels

VALIDATION_SHARE = 0.1
_WANTED_FOR_FINE_TUNING, _LARGEST_SHARE = 10, 0.25
_THUMBNAIL_SIDE = 32
_COPY_CORRELATION = 0.97
_MOST_COPIES = 4
_ROWS_AT_ONCE = 1024


def small_copy(image: Path) -> Pixels:
    try:
        return thumbnail(image, _THUMBNAIL_SIDE)
    except PictureError:
        load_picture(image)  # fails likewise, but names the file
        raise


def photo_groups(
    images: list[Path], correlation: float = _COPY_CORRELATION, fixed_cameras: bool = False
) -> list[int]:
    """A number for each picture, shared by copies: resaved, resized, mirrored or augmented.

    With `fixed_cameras`, many pictures that look alike are one camera's, and only those that
    are exactly alike are copies.
    """
    smalls = [small_copy(image) for image in images]
    thumbnails = np.stack(smalls).astype("f4")
    thumbnails -= thumbnails.mean((1, 2), keepdims=True)
    thumbnails /= np.linalg.norm(thumbnails, axis=(1, 2), keepdims=True) + 1e-6
    plain, mirrored = (t.reshape(len(images), -1) for t in (thumbnails, thumbnails[..., ::-1]))
    # Roboflow names its augmented copies `source.rf.hash`.
    first: dict[object, int] = {}
    sources = [i.name.partition(".rf.")[0] if ".rf." in i.name else i for i in images]
    named = [(index, first.setdefault(source, index)) for index, source in enumerate(sources)]
    alike = list(named)
    for start in range(0, len(images), _ROWS_AT_ONCE):
        block = plain[start : start + _ROWS_AT_ONCE]
        rows, columns = np.nonzero(np.maximum(block @ plain.T, block @ mirrored.T) > correlation)
        alike += zip((rows + start).tolist(), columns.tolist(), strict=True)
    groups = _connected(alike, len(images))
    sizes = Counter(groups)
    if fixed_cameras:
        few = [pair for pair in alike if sizes[groups[pair[0]]] <= _MOST_COPIES]
        contents = [(i.stat().st_size, s.tobytes()) for i, s in zip(images, smalls, strict=True)]
        same = [(index, first.setdefault(found, index)) for index, found in enumerate(contents)]
        return _connected(named + few + same, len(images))
    # A fixed camera on small objects makes most pictures look alike; they are not copies.
    one_view = max(sizes.values()) > max(_MOST_COPIES, len(images) / 2)
    return _connected(named, len(images)) if one_view else groups


def sample_groups(samples: list[Sample], fixed_cameras: bool) -> list[int]:
    """What must stay in one split: the copies of a photo, and the tiles of a plot."""
    photos = [sample.image for sample in samples if not sample.plot]
    of_photos = iter(photo_groups(photos, fixed_cameras=fixed_cameras) if photos else ())
    of_plots = {sample.plot: -1 - number for number, sample in enumerate(samples)}
    return [of_plots[sample.plot] if sample.plot else next(of_photos) for sample in samples]


def _connected(pairs: list[tuple[int, int]], count: int) -> list[int]:
    graph = coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), shape=(count, count))
    return connected_components(graph, directed=False)[1].tolist()


def hold_out(images: list[Path], groups: list[int], share: float) -> set[int]:
    """Whole groups that make up about `share` of the pictures, fixed by the file names alone."""
    order = sorted(
        zip(images, groups, strict=True),
        key=lambda pair: hashlib.sha256(pair[0].name.encode(errors="replace")).digest(),
    )
    sizes, chosen, taken = Counter(groups), set[int](), 0
    for _, group in order:
        if taken < share * len(images) and group not in chosen and len(chosen) < len(sizes) - 1:
            chosen.add(group)
            taken += sizes[group]
    return chosen


def with_fold(dataset: Dataset, fold: int) -> Dataset:
    """For cross-validation: one fold is the test split, and the others train."""
    if not any(sample.tags.get("fold") == str(fold) for sample in dataset.samples):
        raise DataError(f"this {dataset.kind} set has no fold {fold}")
    samples = [
        replace(sample, split="test" if sample.tags["fold"] == str(fold) else None)
        for sample in dataset.samples
    ]
    return replace(dataset, samples=samples)


def with_validation(
    dataset: Dataset, drop_copies: bool = True, fine_tuning: bool = False
) -> Dataset:
    """Give every picture a split: cut validation if there is none, and drop leaking copies."""
    samples = dataset.samples
    if not drop_copies and {"train", "val"} <= {sample.split for sample in samples}:
        return dataset
    groups = sample_groups(samples, fine_tuning)
    pairs = list(zip(samples, groups, strict=True))
    kept_out = {group: s.image for s, group in pairs if s.split in ("val", "test")}
    training = [(s, group) for s, group in pairs if s.split in (None, "train")]
    # Validation is the same whether or not copies are dropped.
    originals = [(s, group) for s, group in training if group not in kept_out]
    cut = set()
    if not any(sample.split == "val" for sample in samples):
        cut = _cut_for_fine_tuning(originals) if fine_tuning else _cut(originals, VALIDATION_SHARE)
    copies = [
        f"{s.image}: left out of training, as a copy of {kept_out[group]}"
        for s, group in training
        if group in kept_out and drop_copies
    ]
    assigned = [
        replace(s, split="val" if group in cut else "train")
        for s, group in (originals if drop_copies else training)
    ]
    assigned += [sample for sample in samples if sample.split in ("val", "test")]
    return replace(dataset, samples=assigned, problems=dataset.problems + copies)


def _cut(grouped: list[tuple[Sample, int]], share: float) -> set[int]:
    return hold_out([s.image for s, _ in grouped], [group for _, group in grouped], share)


def _cut_for_fine_tuning(grouped: list[tuple[Sample, int]]) -> set[int]:
    """A larger share of a small set, with objects on both sides however many pictures are empty."""
    wanted = min(_WANTED_FOR_FINE_TUNING / max(1, len(grouped)), _LARGEST_SHARE)
    holding = {group for sample, group in grouped if sample.all_objects}
    strata = ([pair for pair in grouped if (pair[1] in holding) == held] for held in (True, False))
    return {group for pairs in strata for group in _cut(pairs, max(VALIDATION_SHARE, wanted))}


def select(
    dataset: Dataset, split: str | None, fine_tuning: bool = False
) -> tuple[str, list[Sample]]:
    """A split's name and pictures. By default: test, else the set's own validation, else all."""
    declared = {sample.split for sample in dataset.samples if sample.objects}
    if split is None:
        split = next((name for name in ("test", "val") if name in declared), "all")
    if fold := re.fullmatch(r"fold-?(\d+)", split.lower()):
        return split, select(with_fold(dataset, int(fold[1])), "test")[1]
    if split.lower() == "all":
        return "all", dataset.samples
    if split.lower() not in SPLIT_NAMES:
        raise UsageError(f"unknown split '{split}': use train, val, test, all or fold-N")
    split = SPLIT_NAMES[split.lower()]
    if split == "train" or (split == "val" and split not in declared):
        dataset = with_validation(dataset, fine_tuning=fine_tuning)
    samples = [sample for sample in dataset.samples if sample.split == split]
    if not samples:
        raise DataError(f"this {dataset.kind} set has no '{split}' pictures; try --split all")
    return split, samples
