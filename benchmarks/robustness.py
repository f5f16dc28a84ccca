"""What `evaluate` does not show: the same photo in other forms, and empty scenes.

python benchmarks/robustness.py data
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import countlens
from countlens.counter.rules import Found, overlaps
from countlens.data import read_dataset
from countlens.data.splits import select
from countlens.media import load_picture

FORMS = {
    "enlarged 2x": lambda picture: ImageOps.scale(picture, 2),
    "enlarged 4x": lambda picture: ImageOps.scale(picture, 4),
    "grey": ImageOps.grayscale,
    "mirrored": ImageOps.mirror,
}


def pictures(folder: Path, every: int = 1) -> list[Image.Image]:
    return [
        load_picture(sample.image) for sample in select(read_dataset(folder), "test")[1][::every]
    ]


def report_changes(crowd, name: str, originals: list[Image.Image], forms) -> None:
    before = np.array([crowd.count(picture).count for picture in originals])
    for form, change in forms.items():
        after = np.array([crowd.count(change(picture)).count for picture in originals])
        median = np.median(np.abs(after - before) / np.maximum(before, 1))
        print(f"crowd, {len(originals)} {name}, {form}: median change {median:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    crowd, compact = countlens.load("crowd"), countlens.load("compact")
    crowds = pictures(data / "part_A", 8) + pictures(data / "part_B", 14)
    report_changes(crowd, "crowd photos", crowds, FORMS)
    large_heads = [picture for picture in pictures(data / "mask", 2) if picture.width >= 800]
    report_changes(crowd, "photos of large heads", large_heads, {"halved": lambda p: p.reduce(2)})

    empty = pictures(data / "empty")
    counts = [crowd.count(picture).count for picture in empty]
    print(f"crowd, {len(empty)} empty scenes: mean {np.mean(counts):.2f}, most {max(counts):.1f}")
    flat = [crowd.count(Image.new("L", (1024, 768), level)).count for level in (0, 128, 255)]
    print(f"crowd, flat black, grey and white: {flat}")
    phrases = [phrase.text for phrase in compact.info.vocabulary]
    zeros = [[not r.count for r in compact.count_each(picture, phrases)] for picture in empty[::2]]
    print(
        f"compact, {len(zeros)} empty scenes: 0 for all phrases in {np.all(zeros, 1).mean():.1%}, "
        f"and for the worst phrase in {np.mean(zeros, 0).min():.1%}"
    )
    for folder, thing in (("hardhat", "helmet"), ("mask", "mask")):
        twice = objects = 0
        for picture in pictures(data / folder, 2):
            results = compact.count_each(
                picture, [f"person {w} a {thing}" for w in ("wearing", "without")]
            )
            both = (
                (overlaps(*(Found(r.points, r.sizes, r.scores) for r in results)) > 0.5)
                .any(1)
                .sum()
            )
            twice, objects = twice + both, objects + sum(r.count for r in results) - both
        print(f"compact, {folder}: {twice} of {objects} objects are counted under both phrases")


if __name__ == "__main__":
    main()
