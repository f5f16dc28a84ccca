"""How far a run has come, by steps and by the clock, and the learning rate that follows."""

import math
import time
from dataclasses import dataclass, field

from countlens.training.recipe import Optimiser


@dataclass
class Clock:
    """Progress from 0 to 1. A deadline compresses the schedule, so a short run still anneals."""

    steps: int
    deadline: float | None  # on time.monotonic()
    first_step: int = 0
    first_progress: float = 0.0
    reserve: float = 0.0  # seconds kept for the last validation and the export
    started: float = field(default_factory=time.monotonic)

    def progress(self, step: int) -> float:
        if step >= self.steps:
            return 1.0
        done = (step - self.first_step) / (self.steps - self.first_step)
        if self.deadline is not None:
            available = self.deadline - self.started
            available = max(available - self.reserve, available / 5, 1e-3)
            done = max(done, (time.monotonic() - self.started) / available)
        return 1.0 if done >= 1 else self.first_progress + (1 - self.first_progress) * done

    def estimate_left(self, progress: float) -> float | None:
        """Seconds, at the pace so far."""
        if (done := progress - self.first_progress) <= 0:
            return self.seconds_left
        return (time.monotonic() - self.started) * (1 - progress) / done + self.reserve

    @property
    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()


def rate_factor(optimiser: Optimiser, step: int, progress: float, epochs: float) -> float:
    """The share of the full learning rate, in a run of `epochs` in all."""
    warm = min(1.0, (step + 1) / (optimiser.warm_up_steps + 1))
    if optimiser.schedule == "cosine":
        return warm * (0.01 + 0.495 * (1 + math.cos(math.pi * progress)))
    if optimiser.schedule == "step":
        return warm * optimiser.step_factor ** int(progress * epochs / optimiser.step_epochs + 1e-9)
    return warm
