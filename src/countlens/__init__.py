"""Count crowds, or the things that a phrase describes, in pictures.

>>> result = countlens.count("site.jpg", "person without a helmet")
>>> result.count, result.points
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countlens.errors import (
    CountlensError,
    DataError,
    ModelError,
    OutputError,
    PictureError,
    PromptError,
    TrainingError,
    UsageError,
)

if TYPE_CHECKING:
    from countlens.batch import count_all
    from countlens.config import Phrase, Settings
    from countlens.counter.base import Counter
    from countlens.counter.loading import count, load
    from countlens.evaluation import evaluate
    from countlens.result import Count
    from countlens.training.run import train

__all__ = [
    "Count",
    "Counter",
    "CountlensError",
    "DataError",
    "ModelError",
    "OutputError",
    "Phrase",
    "PictureError",
    "PromptError",
    "Settings",
    "TrainingError",
    "UsageError",
    "count",
    "count_all",
    "evaluate",
    "load",
    "train",
]

# Imported on first use, so that `import countlens` and `--help` stay quick.
_HOMES = {
    "Count": "result",
    "Counter": "counter.base",
    "Phrase": "config",
    "Settings": "config",
    "count": "counter.loading",
    "count_all": "batch",
    "evaluate": "evaluation",
    "load": "counter.loading",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'countlens' has no attribute '{name}'")
    return getattr(import_module(f"countlens.{_HOMES[name]}"), name)
