"""A density network on ONNX Runtime, without torch."""

from pathlib import Path

from countlens.backends import DensityMaps
from countlens.backends.onnx_session import open_graph
from countlens.result import Pixels


class OnnxDensity:
    def __init__(self, path: Path) -> None:
        self._session = open_graph(path, "pixels")

    def run(self, pixels: Pixels) -> DensityMaps:
        return DensityMaps(*(maps[0] for maps in self._session.run(None, {"pixels": pixels[None]})))
