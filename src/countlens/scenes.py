"""Drawn crowd scenes with a known number of people, for the demo, for tests and for training."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from countlens.result import Floats

_OVERSAMPLING = 2
_SKIN = ((241, 200, 170), (224, 172, 135), (198, 140, 100), (150, 100, 70), (100, 66, 48))
_HAIR = ((25, 20, 18), (45, 32, 25), (80, 55, 35), (150, 115, 65), (165, 165, 160), (30, 28, 34))
_PLACING_ROUNDS = 60

Colour = tuple[int, ...]


@dataclass(frozen=True)
class Scene:
    picture: Image.Image
    points_xy: Floats  # (N, 2) head centres
    head_sizes: Floats  # (N,) in pixels


def draw_crowd(
    people: int = 240, size_wh: tuple[int, int] = (1024, 768), seed: int = 0, head: float = 17.0
) -> Scene:
    """A paved square seen from above at an angle. `head` is the size of the nearest heads."""
    random = np.random.default_rng(seed)
    points_xy, head_sizes = _place_people(random, people, size_wh, head)
    canvas = _draw_ground(random, (size_wh[0] * _OVERSAMPLING, size_wh[1] * _OVERSAMPLING))
    pen = ImageDraw.Draw(canvas, "RGBA")
    for (x, y), size in zip(points_xy * _OVERSAMPLING, head_sizes * _OVERSAMPLING, strict=True):
        _draw_person(pen, random, x, y, size)
    picture = canvas.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(0.4))
    grain = random.normal(0, 2.5, (size_wh[1], size_wh[0], 1))
    pixels = np.clip(np.asarray(picture) + grain, 0, 255).astype(np.uint8)
    return Scene(Image.fromarray(pixels), points_xy, head_sizes)


def _place_people(
    random: np.random.Generator, people: int, size_wh: tuple[int, int], head: float
) -> tuple[Floats, Floats]:
    """Far to near, in loose groups, and so that no body hides the head behind it."""
    groups = random.uniform(0.05, 0.9, (6, 2))
    placed = np.empty((0, 3))  # x, y, head size
    for _ in range(people * _PLACING_ROUNDS):
        if len(placed) == people:
            break
        in_group = random.normal(groups[random.integers(len(groups))], (0.12, 0.08))
        across, down = in_group if random.random() < 0.6 else random.random(2)
        x, y, size = across * size_wh[0], down * size_wh[1], head * (0.5 + 0.5 * down)
        beside, above = np.abs(placed[:, 0] - x), np.abs(placed[:, 1] - y)
        clear = ((beside > 1.5 * size) | (above > 1.3 * size)).all()
        if clear and 0.02 < across < 0.98 and 0.03 < down < 0.93:
            placed = np.vstack([placed, (x, y, size)])
    if len(placed) < people:
        raise ValueError(f"{people} people with {head} px heads do not fit into {size_wh}")
    placed = placed[np.argsort(placed[:, 1])]
    return placed[:, :2], placed[:, 2]


def _shade(colour: Colour, factor: float) -> Colour:
    return tuple(min(255, int(channel * factor)) for channel in colour)


def _draw_ground(random: np.random.Generator, size_wh: tuple[int, int]) -> Image.Image:
    width, height = size_wh
    stone = random.uniform(120, 200) + random.uniform(0, 14) * np.array([1, 0.3, -1])
    patches = np.clip(stone + random.normal(0, 7, (9, 12, 1)), 0, 255).astype(np.uint8)
    ground = Image.fromarray(patches).resize(size_wh, Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(ground, "RGBA")
    joint, slabs = (0, 0, 0, int(random.integers(10, 45))), int(random.integers(10, 28))
    for share in np.linspace(-0.5, 0.5, 2 * slabs):
        pen.line([(width * (0.5 + share), 0), (width * (0.5 + 2 * share), height)], joint, 2)
    for y in height * (2 ** np.linspace(0, 1, slabs) - 1):
        pen.line([(0, y), (width, y)], joint, 2)
    return ground


def _draw_person(
    pen: ImageDraw.ImageDraw, random: np.random.Generator, x: float, y: float, size: float
) -> None:
    def box(left: float, top: float, right: float, bottom: float) -> list[float]:
        return [x + left * size, y + top * size, x + right * size, y + bottom * size]

    def limb(ends: list[float], colour: Colour, thickness: float) -> None:
        pen.line(ends, colour, max(1, round(thickness * size)))

    skin, hair = _SKIN[random.integers(len(_SKIN))], _HAIR[random.integers(len(_HAIR))]
    shirt = tuple(int(v) for v in random.uniform(20, 170) + random.uniform(-20, 85, 3))
    trousers = _shade((60, 66, 90), random.uniform(0.4, 1.8))
    pen.ellipse(box(-0.9, 4.7, 1.4, 5.3), (0, 0, 0, 45))
    for side in (-1, 1):
        foot, hand = random.uniform(0.15, 0.5) * side, random.uniform(0.7, 0.95) * side
        limb(box(0.28 * side, 2.5, foot, 4.95), trousers, 0.52)
        pen.ellipse(box(foot - 0.28, 4.8, foot + 0.28, 5.15), (35, 32, 30))
        limb(box(0.62 * side, 0.8, hand, 2.4), _shade(shirt, 0.82), 0.34)
        pen.ellipse(box(hand - 0.14, 2.35, hand + 0.14, 2.7), skin)
    pen.rounded_rectangle(box(-0.66, 0.55, 0.66, 2.75), 0.35 * size, shirt)
    pen.rectangle(box(-0.15, 0.3, 0.15, 0.68), _shade(skin, 0.8))
    pen.ellipse(box(-0.44, -0.54, 0.44, random.uniform(0.25, 0.6)), hair)
    if random.random() < 0.7:  # facing the camera
        turn = random.uniform(-0.08, 0.08)
        pen.ellipse(box(turn - 0.34, -0.26, turn + 0.34, 0.5), skin)
        for eye in (2 * turn - 0.15, 2 * turn + 0.15):
            pen.ellipse(box(eye - 0.05, 0, eye + 0.05, 0.08), (40, 28, 24, 200))
