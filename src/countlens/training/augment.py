"""Changes of colour and sharpness, which move no point."""

import numpy as np
from PIL import Image

from countlens import tiling
from countlens.result import Pixels
from countlens.training.recipe import Augmentation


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
    if random.random() < settings.grey:
        image = image.convert("L").convert("RGB")
    return np.array(image)
