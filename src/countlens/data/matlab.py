"""Head points in MATLAB files, which count pixels from 1."""

import zlib
from pathlib import Path

from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from countlens.data.dataset import Objects
from countlens.data.folder import reading


def read_heads(path: Path) -> Objects:
    with reading(path, "head points", MatReadError, NotImplementedError, zlib.error):
        stored = loadmat(path)
        points = (
            stored["annPoints"] if "annPoints" in stored else stored["image_info"][0, 0][0, 0][0]
        )
        return Objects.from_points(points - 1.0)
