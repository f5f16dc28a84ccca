"""What a run remembers and reports."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

STATE = Path("training", "state.ckpt")


@dataclass(frozen=True)
class Status:
    """What a progress display is told after each step."""

    step: int
    progress: float
    loss: float
    validation: dict[str, Any] | None = None  # a new row of the history
    seconds_left: float | None = None


@dataclass
class Record:
    """The plain part of a run's state. Lightning stores it beside the weights and the optimiser."""

    provenance: dict[str, Any]
    step: int = 0
    progress: float = 0.0
    seconds_left: float | None = None
    seconds_reserved: float = 0.0
    best_error: float = math.inf
    stopped_early: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)
