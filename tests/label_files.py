"""Small data sets for the readers' tests."""

import json

import numpy as np
from PIL import Image
from scipy.io import savemat


def lay_out(root, files):
    """Text for text files, a size for pictures (each different), points for MATLAB files."""
    for number, (name, content) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".mat":
            savemat(path, {"annPoints": np.array(content, float)})
        elif isinstance(content, tuple):
            pixels = np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).resize(content).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return root


def points_of(dataset):
    return {
        (sample.image.name, label): objects.points_xy.tolist()
        for sample in dataset.samples
        for label, objects in sample.objects.items()
    }
