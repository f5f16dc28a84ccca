"""Lay out three small sets of "own labels", and print the commands that train on and score them.

    python benchmarks/fine_tuning.py CLONES own

CLONES holds clones of Sarthak-Kumar21/Traffic_object_detection (commit d601851379ac),
jekhor/aerial-cars-dataset (d2ed927fe2b0) and lugan113/TXL-PBC_Dataset (056d09e45403). Each case has
50 training pictures, and test pictures from other clips or from the set's own test split.
"""

import argparse
import csv
import re
from pathlib import Path

import numpy as np
from prepare_data import copy

from countlens.data import Sample, read_dataset

TRAINING_PICTURES = 50
VEHICLES = "Traffic_object_detection/Vehicle_Detection_Image_Dataset"
# Whole clips, chosen by name alone. All other clips train.
VEHICLE_TEST_CLIPS = ("3_mp4", "6_mp4", "12_mp4", "15_mp4", "test3_mp4")
AERIAL_TEST_CLIPS = ("DJI_0005", "DJI_0762", "MunichStreet02")


def spread(samples: list[Sample], number: int) -> list[Sample]:
    return [samples[round(index)] for index in np.linspace(0, len(samples) - 1, number)]


def by_clip(samples: list[Sample], test_clips: tuple[str, ...]) -> list[list[Sample]]:
    return [[s for s in samples if s.image.name.startswith(test_clips) == t] for t in (False, True)]


def write_case(others: list[Sample], test: list[Sample], out: Path, label: str) -> None:
    """With a label the objects keep their boxes; without one they are plain points."""
    rows: list[tuple[object, ...]] = [("image", "x", "y", "width", "height", "label")]
    for split, chosen in (("train", spread(others, TRAINING_PICTURES)), ("test", test)):
        for sample in chosen:
            name, objects = f"{split}/{sample.image.name}", sample.all_objects
            copy(sample.image, out / name)
            boxes = np.hstack([objects.points_xy, objects.sizes_wh]).round(1).tolist()
            rows += [(name, *box, label) for box in boxes] or [(name,)]
    with (out / "points.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row[: 6 if label else 3] for row in rows)
    print(f"# {out.name}: {TRAINING_PICTURES} training and {len(test)} test pictures")
    print(f"countlens train {out} --out {out}-model --minutes 10")
    print(f"countlens evaluate {out} --model {out}-model")


def one_per_frame(samples: list[Sample]) -> list[Sample]:
    """Without Roboflow's mirrored copies."""
    frames = {re.sub(r"\.rf\..*", "", sample.image.name): sample for sample in samples}
    return [frames[name] for name in sorted(frames)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    vehicles = one_per_frame(read_dataset(arguments.clones / VEHICLES).samples)
    write_case(*by_clip(vehicles, VEHICLE_TEST_CLIPS), arguments.out / "vehicles", "vehicle")
    aerial = read_dataset(arguments.clones / "aerial-cars-dataset").samples
    write_case(*by_clip(aerial, AERIAL_TEST_CLIPS), arguments.out / "aerial-cars", "")
    cells = read_dataset(arguments.clones / "TXL-PBC_Dataset" / "TXL_PBC").samples
    parts = ([sample for sample in cells if sample.split == split] for split in ("train", "test"))
    write_case(*parts, arguments.out / "blood-cells", "")


if __name__ == "__main__":
    main()
