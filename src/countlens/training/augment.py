"""Random changes of size, colour and quality."""

import io

import numpy as np
from PIL import Image

from countlens import tiling
from countlens.media import Size
from countlens.result import Pixels
from countlens.training.recipe import Augmentation


def zoomed(
    size_wh: Size, zooms: tuple[float, float], stretch: float, random: np.random.Generator
) -> Size:
    zoom = np.exp(random.uniform(*np.log(zooms)))
    wider = np.exp(random.uniform(-stretch, stretch)) if stretch else 1
    width, height = (tiling.working_size(size_wh, zoom * factor) for factor in (wider, 1 / wider))
    return width[0], height[1]


def augment(pixels: Pixels, settings: Augmentation, random: np.random.Generator) -> Pixels:
    image = Image.fromarray(pixels)
    if random.random() < settings.blur:
        small = tiling.working_size(image.size, random.uniform(0.4, 0.8))
        image = image.resize(small).resize(image.size, Image.Resampling.BILINEAR)
    if strength := settings.colour_jitter:
        gamma, contrast, brightness = np.exp(random.uniform(-strength, strength, 3))
        tint = np.exp(random.uniform(-strength, strength, (3, 1)) / 4)
        curve = (np.linspace(0, 1, 256) ** gamma - 0.45) * contrast + 0.45
        image = image.point((255 * curve * brightness * tint).clip(0, 255).ravel().tolist())
    if settings.damage and random.random() < settings.damage:
        image = _damaged(image, random)
    if random.random() < settings.grey:
        image = image.convert("L").convert("RGB")
    return np.array(image)


def _damaged(image: Image.Image, random: np.random.Generator) -> Image.Image:
    noise = random.uniform(0, 7) * random.standard_normal((*image.size[::-1], 1), np.float32)
    noisy = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    noisy.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(20, 75)))
    return Image.open(file)
