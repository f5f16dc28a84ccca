"""CARPK: `Images/*.png`, `Annotations/*.txt` of corners in pixels, and lists in `ImageSets`."""

import numpy as np

from countlens.config import Phrase
from countlens.data.dataset import Dataset, Objects, Sample
from countlens.data.folder import DataFolder, read_numbers


def read(folder: DataFolder) -> Dataset | None:
    files = [f for f in folder.annotations(".txt") if f.parent.name.lower() == "annotations"]
    splits = folder.image_sets()
    if not files or not splits:
        return None
    samples = []
    for file in files:
        if image := folder.picture_for(file.stem, file):
            first, second, _ = np.hsplit(read_numbers(file, "x1 y1 x2 y2 class"), [2, 4])
            cars = Objects((first + second) / 2, np.abs(second - first))
            samples.append(Sample(image, {"car": cars}, splits.get(file.stem)))
    return Dataset(
        "CARPK", samples, phrases={"car": Phrase(text="car", class_name="car", attribute="")}
    )
