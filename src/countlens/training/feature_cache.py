"""The frozen backbone's features on disk, so that each view of a picture is encoded once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from countlens.cache import cache_root
from countlens.errors import OutputError
from countlens.files import replacing
from countlens.result import Pixels


def cache_folder() -> Path:
    return cache_root() / "features"


class FeatureCache:
    """Keyed by the backbone's weights and settings, the precision and the very pixels that go in.

    When it is full, what earlier runs left makes room, oldest first. What this run uses stays:
    every epoch needs all of it, so swapping would gain nothing.
    """

    def __init__(
        self,
        encode: Callable[[Pixels], list[Tensor]],
        encoder_key: str,
        device: torch.device,
        gigabytes: float,
    ) -> None:
        self._encode, self._encoder_key, self._device = encode, encoder_key, device
        self._folder = cache_folder()
        stats = [(path.stat(), path) for path in self._folder.glob("*.safetensors")]
        newest_first = sorted(stats, key=lambda pair: -pair[0].st_mtime)
        self._unused = {path: stat.st_size for stat, path in newest_first}
        self._room = gigabytes * 1e9 - sum(self._unused.values())

    def features(self, pixels: Pixels, bfloat16: bool = False) -> list[Tensor]:
        digest = hashlib.sha256(f"{self._encoder_key} {bfloat16} {pixels.shape}".encode())
        digest.update(pixels.tobytes())
        path = self._folder / f"{digest.hexdigest()}.safetensors"
        self._unused.pop(path, None)
        try:
            stored = load_file(path, str(self._device))
        except OSError, SafetensorError:
            with torch.autocast(self._device.type, torch.bfloat16, enabled=bfloat16):
                maps = self._encode(pixels)
            dtype = torch.bfloat16 if bfloat16 else torch.float32
            stored = {
                str(n): m.permute(0, 2, 3, 1).to(dtype).contiguous() for n, m in enumerate(maps)
            }
            self._store(path, stored)
        return [stored[str(level)].permute(0, 3, 1, 2) for level in range(len(stored))]

    def _store(self, path: Path, tensors: dict[str, Tensor]) -> None:
        needed = sum(tensor.nbytes + 256 for tensor in tensors.values())
        # A full or read-only disk only makes the run slower.
        with suppress(OSError, OutputError, SafetensorError):
            while self._room < needed and self._unused:
                oldest, size = self._unused.popitem()
                oldest.unlink(missing_ok=True)
                self._room += size
            if self._room >= needed:
                with replacing(path) as scratch:
                    save_file(tensors, scratch)
                self._room -= needed
