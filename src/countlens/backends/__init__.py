"""What the counter needs from a network, whichever library runs it."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from countlens.config import Phrase, W2NetConfig
from countlens.result import Floats, Pixels

if TYPE_CHECKING:
    from countlens.models.w2net.captions import Caption

_CELLS_PER_OBJECT = 6


class DensityMaps(NamedTuple):
    """Maps of shape (H / 8, W / 8)."""

    density: Floats
    log_head_size: Floats | None = None


class DensityBackend(Protocol):
    def run(self, pixels: Pixels) -> DensityMaps:
        """`pixels`: (H, W, 3), with H and W multiples of 16."""
        ...


class QueryScores(NamedTuple):
    """The decoder's answer to one caption."""

    scores: Floats  # (Q, T), for each token
    boxes: Floats  # (Q, 4): normalised cx, cy, w, h
    capacity: int  # about the most objects that this pass could have told apart


def capacity(config: W2NetConfig, queries: int, cells: int) -> int:
    """Where queries follow the picture, its cells set the limit."""
    return queries if config.learned_queries else cells // _CELLS_PER_OBJECT


class PointBackend(Protocol):
    size_multiple: int
    smallest_side: int

    def caption(self, phrase: Phrase) -> Caption: ...

    def run(
        self, pixels: Pixels, captions: list[Caption], queries: int | None
    ) -> list[QueryScores]: ...
