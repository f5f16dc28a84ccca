"""Decoded pictures in a scratch file, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from countlens.cache import cache_root
from countlens.result import Pixels

_MOST_BYTES = 8 * 10**9


class PictureStore:
    """Filled once and never emptied: epochs visit all pictures, so evicting would gain nothing."""

    def __init__(self, decode: Callable[[Path], Pixels]) -> None:
        self._decode = decode
        self._places: dict[Path, tuple[int, tuple[int, ...]]] = {}
        self._file: IO[bytes] | None = None
        self._end = 0

    def __getitem__(self, picture: Path) -> Pixels:
        """(H, W, 3), of which only the part that is used gets read."""
        if self._file and picture in self._places:
            return np.memmap(self._file, np.uint8, "r", *self._places[picture])
        pixels = self._decode(picture)
        if self._end + pixels.nbytes <= _MOST_BYTES:
            with suppress(OSError):  # a full or read-only disk only makes the run slower
                self._append(picture, pixels)
        return pixels

    def _append(self, picture: Path, pixels: Pixels) -> None:
        if self._file is None:
            cache_root().mkdir(parents=True, exist_ok=True)
            # The system deletes it even if the process is killed.
            self._file = tempfile.TemporaryFile(dir=cache_root(), buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._end)
        if self._file.write(pixels.tobytes()) == pixels.nbytes:
            self._places[picture] = (self._end, pixels.shape)
            self._end += pixels.nbytes
