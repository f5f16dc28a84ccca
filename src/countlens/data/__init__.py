"""Labelled pictures, with the format recognised from the content."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from countlens.data import carpk, fsc147, jhu, nwpu, points_csv, rec8k, shanghaitech, ucf, voc, yolo
from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample
from countlens.data.folder import DataFolder
from countlens.errors import DataError
from countlens.media import picture_size

__all__ = ["UNNAMED", "Dataset", "Objects", "Sample", "read_dataset", "relabel"]

# From the most distinctive format to the least.
_READERS = (points_csv, shanghaitech, ucf, nwpu, rec8k, fsc147, jhu, carpk, voc, yolo)


def read_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read a folder or an annotation file. What is passed over is listed in `problems`."""
    folder = DataFolder(Path(path))
    dataset = next(filter(None, (reader.read(folder) for reader in _READERS)), None)
    if dataset is None:
        raise DataError(
            f"{path}: no labels found; give a folder that holds pictures and their labels "
            "as points.csv, Pascal VOC, YOLO or a benchmark in its published layout"
        )
    if not dataset.samples:
        cause = folder.problems[0] if folder.problems else "no picture is marked as checked"
        raise DataError(f"{path}: has labels, but none that can be used ({cause})")
    if folder.named_file is None:
        folder.note_unlabelled(dataset.samples)
    strays = [problem for sample in dataset.samples if (problem := _stray_points(sample))]
    return replace(dataset, problems=folder.problems + strays)


def relabel(dataset: Dataset, new_names: Mapping[str, str]) -> Dataset:
    """Keep only these labels, under their new names. Labels given one name are joined."""
    if unknown := sorted(set(new_names) - {UNNAMED, *dataset.labels}):
        raise DataError(f"no label '{unknown[0]}' in this set; it has: {', '.join(dataset.labels)}")
    samples = []
    for sample in dataset.samples:
        parts: dict[str, list[Objects]] = {}
        for old, new in new_names.items():
            if old in sample.objects:
                parts.setdefault(new, []).append(sample.objects[old])
        if parts:
            objects = {name: Objects.joined(found) for name, found in parts.items()}
            samples.append(replace(sample, objects=objects))
    phrases = {
        name: phrase for name, phrase in dataset.phrases.items() if new_names.get(name) == name
    }
    named = frozenset(new_names[old] for old in dataset.named_labels & new_names.keys())
    return replace(dataset, samples=samples, phrases=phrases, named_labels=named)


def _stray_points(sample: Sample) -> str | None:
    points_xy = sample.all_objects.points_xy
    # One pixel of slack: tools disagree on whether coordinates start at 0 or 1.
    strays = ((points_xy < -1) | (points_xy > picture_size(sample.image))).any(1).sum()
    if not strays:
        return None
    return f"{sample.image}: {strays} of {len(points_xy)} points lie outside it (still counted)"
