"""What the counter needs from a network, whichever library runs it."""

from typing import NamedTuple, Protocol

from countlens.result import Floats, Pixels


class DensityMaps(NamedTuple):
    """Maps of shape (H / 8, W / 8)."""

    density: Floats
    log_head_size: Floats | None = None


class DensityBackend(Protocol):
    def run(self, pixels: Pixels) -> DensityMaps:
        """`pixels`: (H, W, 3), with H and W multiples of 16."""
        ...
