"""Figures whose point is on the head and whose attribute is elsewhere: the W2-Net paper's case.

    python benchmarks/drawn_figures.py draw data/figures
    python benchmarks/drawn_figures.py measure data/figures runs/figures/4-both-seed-0

`draw` writes a set in REC-8K's layout. Its test split asks only for pairs of class and attribute
that no training picture holds. `measure` says whether where-to-see points move to the attribute.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import countlens
from countlens.explanation import explain

SIDE, OVERSAMPLING = 224, 3
PICTURES = {"train": 400, "val": 80, "test": 80}
CLASSES = ("person", "robot", "cat")
TROUSERS = {"in red trousers": (215, 40, 40), "in blue trousers": (40, 70, 215)}
HELD = ("holding a ball", "holding a flag")
UNSEEN = {("robot", "in red trousers"), ("cat", "holding a ball"), ("person", "holding a flag")}
HEAD = 12  # pixels; a figure is five heads tall


def draw_figure(pen: ImageDraw.ImageDraw, kind: str, attribute: str, x: float, y: float, hand: int):
    """Returns where the attribute is."""

    def at(*numbers: float) -> list[float]:
        return [OVERSAMPLING * ((x, y)[i % 2] + HEAD * n) for i, n in enumerate(numbers)]

    for leg in (-0.55, 0.08):
        pen.rectangle(at(leg, 2.6, leg + 0.47, 4.5), TROUSERS.get(attribute, (95, 95, 95)))
    pen.rectangle(at(-0.6, 0.55, 0.6, 2.6), (235, 235, 225), "black")
    pen.line(at(0.6 * hand, 0.8, 1.1 * hand, 2.6), "black", 2 * OVERSAMPLING)
    if kind == "robot":
        pen.rectangle(at(-0.5, -0.5, 0.5, 0.5), (150, 165, 175), "black", 2)
    else:
        for ear in (-1, 1) if kind == "cat" else ():
            pen.polygon(at(0.5 * ear, 0, 0.55 * ear, -0.9, 0, -0.4), (60, 45, 35))
        pen.ellipse(at(-0.5, -0.5, 0.5, 0.5), (60, 45, 35) if kind == "cat" else (235, 185, 150))
    for eye in (-0.2, 0.2):
        pen.circle(at(eye, 0), OVERSAMPLING, "yellow" if kind == "cat" else "black")
    if attribute == "holding a ball":
        pen.circle(at(1.15 * hand, 2.8), 0.45 * HEAD * OVERSAMPLING, (245, 150, 20), "black")
    elif attribute == "holding a flag":
        pen.polygon(at(1.1 * hand, 2.3, 1.1 * hand, 3.3, 1.9 * hand, 2.8), (20, 150, 70))
    return [x + 1.2 * hand * HEAD, y + 2.8 * HEAD] if attribute in HELD else [x, y + 3.5 * HEAD]


def draw_picture(random: np.random.Generator, split: str):
    """One class with three attributes, which are asked for, and figures of another class."""
    pairs = [p for p in product(CLASSES, (*TROUSERS, *HELD)) if split == "test" or p not in UNSEEN]
    kind = CLASSES[random.integers(len(CLASSES))]
    own = [pair for pair in pairs if pair[0] == kind]
    asked = [pair for pair in own if split != "test" or pair in UNSEEN]
    weights = np.array([1.0 if pair in own else 0.15 for pair in pairs])
    ground = tuple(random.integers(140, 210, 3).tolist())
    picture = Image.new("RGB", (SIDE * OVERSAMPLING,) * 2, ground)
    labels = {
        " ".join(pair): {"class": kind, "attribute": pair[1], "points": [], "attribute_points": []}
        for pair in asked
    }
    for place in np.sort(random.permutation(15)[: random.integers(3, 13)]):
        x, y = random.uniform(-7, 7, 2) + np.array([26 + place % 5 * 43, 16 + place // 5 * 70])
        pair = pairs[random.choice(len(pairs), p=weights / weights.sum())]
        spot = draw_figure(ImageDraw.Draw(picture), *pair, x, y, random.choice((-1, 1)))
        if pair in asked:
            labels[" ".join(pair)]["points"].append([x, y])
            labels[" ".join(pair)]["attribute_points"].append(spot)
    return picture.reduce(OVERSAMPLING), labels


def draw(out: Path) -> None:
    random, annotations, splits = np.random.default_rng(0), {}, {}
    for folder in ("rec-8k", "anno"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for split, pictures in PICTURES.items():
        for number in range(pictures):
            name = f"{split}-{number}.png"
            picture, annotations[name] = draw_picture(random, split)
            picture.save(out / "rec-8k" / name)
            splits.setdefault(split, []).extend([name, text] for text in annotations[name])
    (out / "anno" / "annotations.json").write_text(json.dumps(annotations))
    (out / "anno" / "splits.json").write_text(json.dumps(splits))


def measure(data: Path, model: Path) -> None:
    counter = countlens.load(model)
    annotations = json.loads((data / "anno" / "annotations.json").read_text())
    distances = []
    for name, text in json.loads((data / "anno" / "splits.json").read_text())["val"]:
        labels = annotations[name][text]
        found = explain(counter, Image.open(data / "rec-8k" / name), text)
        for head, spot in zip(labels["points"], labels["attribute_points"], strict=True):
            hits = np.flatnonzero(np.linalg.norm(found.count.points - head, axis=1) < HEAD / 2)
            if len(hits):
                distances.append(np.linalg.norm(found.w2s.path_xy[hits[0], [0, -1]] - spot, axis=1))
    first, last = np.transpose(distances)
    print(
        f"{model}: {len(first)} objects; where-to-see points lie {first.mean():.1f} px from the "
        f"attribute at first and {last.mean():.1f} px at last; "
        f"{(last < first).mean():.0%} got nearer"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("draw", "measure"))
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    arguments = parser.parse_args()
    if arguments.action == "draw":
        draw(arguments.data)
    for model in arguments.models:
        measure(arguments.data, model)
