"""What the training loop needs to know of a method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from countlens.config import ModelInfo


@dataclass(frozen=True)
class Validation:
    error: float  # lower is better; chooses the weights that are kept
    figures: dict[str, Any]
    info: ModelInfo  # with the thresholds and ranges that were fitted


class Task(Protocol):
    @property
    def network(self) -> nn.Module: ...

    def batch(self, step: int) -> Any:
        """Depends on the seed and the step alone, and stays on the CPU."""
        ...

    def losses(self, batch: Any) -> Iterator[dict[str, Tensor]]:
        """Named terms, in chunks whose gradients add up. Those without one are only logged."""
        ...

    def validate(self, network: Any) -> Validation: ...
