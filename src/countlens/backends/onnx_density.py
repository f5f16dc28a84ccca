"""A density network on ONNX Runtime, without torch."""

from pathlib import Path

import onnxruntime

from countlens.backends import DensityMaps
from countlens.errors import ModelError, one_line
from countlens.result import Pixels

_ERRORS_ONLY = 3


class OnnxDensity:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # Planned buffers are kept for each picture size, so they would grow over a folder.
        options.enable_mem_pattern = False
        try:
            # From bytes, so that the graph cannot name other files to read.
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(
                f"{path}: the weights cannot be read ({one_line(error)}); copy the model again"
            ) from None
        if [node.name for node in self._session.get_inputs()] != ["pixels"]:
            raise ModelError(f"{path}: not a graph that countlens exported")

    def run(self, pixels: Pixels) -> DensityMaps:
        return DensityMaps(*(maps[0] for maps in self._session.run(None, {"pixels": pixels[None]})))
