"""Labelled pictures, with the format recognised from the content."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from countlens.data import (
    carpk,
    cell_counter,
    coco,
    cvat,
    dotdotgoose,
    fsc147,
    geojson,
    imagej,
    jhu,
    label_studio,
    labelme,
    nwpu,
    points_csv,
    rec8k,
    records,
    shanghaitech,
    ucf,
    voc,
    yolo,
)
from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample
from countlens.data.folder import DataFolder
from countlens.data.problems import point_problems
from countlens.errors import DataError

__all__ = ["UNNAMED", "Dataset", "Objects", "Sample", "read_dataset", "relabel"]

# From the most distinctive format to the least. A model's own counts come after all labels.
_READERS = (
    *(points_csv, dotdotgoose, shanghaitech, ucf, nwpu, rec8k, fsc147, jhu, carpk),
    *(voc, cvat, cell_counter, coco, labelme, label_studio, geojson, imagej, yolo, records),
)


def read_dataset(path: str | os.PathLike[str], *, complete: bool = False) -> Dataset:
    """Read a folder or an annotation file. What is passed over is listed in `problems`.

    `complete` says that a mosaic without plots is labelled all over.
    """
    folder = DataFolder(Path(path))
    dataset = next(filter(None, (reader.read(folder) for reader in _READERS)), None)
    if dataset is None and folder.problems:
        raise DataError(folder.problems[0])
    if dataset is None:
        raise DataError(
            f"{path}: no labels found; give a folder that holds pictures and their labels as "
            "points.csv (image,x,y), or from COCO, Pascal VOC, YOLO, CVAT, LabelMe, Label Studio, "
            "ImageJ, DotDotGoose or QGIS"
        )
    if not dataset.samples:
        cause = folder.problems[0] if folder.problems else "no picture is marked as checked"
        raise DataError(f"{path}: has labels, but none that can be used ({cause})")
    if folder.named_file is None:
        folder.note_unlabelled(dataset.samples)
    doubts = [problem for sample in dataset.samples for problem in point_problems(sample)]
    if folder.mosaics or dataset.kind == geojson.KIND:
        from countlens.data.plots import with_plots

        dataset = with_plots(dataset, folder, dataset.kind == geojson.KIND, complete)
    return replace(dataset, problems=folder.problems + doubts)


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
            samples.append(replace(sample, objects=objects, origin=None))
    phrases = {
        name: phrase for name, phrase in dataset.phrases.items() if new_names.get(name) == name
    }
    named = frozenset(new_names[old] for old in dataset.named_labels & new_names.keys())
    return replace(dataset, samples=samples, phrases=phrases, named_labels=named)
