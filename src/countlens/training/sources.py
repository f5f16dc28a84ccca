"""The data sets of a run, split, and the seeded order in which their pictures are drawn."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from countlens.data import Dataset, Sample, read_dataset, relabel
from countlens.data.splits import with_fold, with_validation
from countlens.errors import DataError
from countlens.training.recipe import Source


@dataclass(frozen=True)
class Part:
    source: Source
    dataset: Dataset
    training: list[Sample]
    validation: list[Sample]

    @property
    def share(self) -> float:
        return self.source.share or len(self.training)


def read_parts(data: Path, sources: tuple[Source, ...]) -> list[Part]:
    """The recipe's sets below `data`; if it holds none of them, `data` itself is the one set."""
    if not any((data / source.path).exists() for source in sources):
        sources = (Source(),)
    parts = []
    for source in sources:
        dataset = read_dataset(data / source.path)
        dataset = relabel(dataset, source.labels) if source.labels else dataset
        dataset = with_fold(dataset, source.fold) if source.fold else dataset
        dataset = with_validation(dataset, source.drop_copies)
        training, validation = (
            [sample for sample in dataset.samples if sample.split == split]
            for split in ("train", "val")
        )
        if not training or (source.validates and not validation):
            raise DataError(
                f"{data / source.path}: training needs at least two different labelled photos "
                "outside the test split, one of them for validation"
            )
        parts.append(Part(source, dataset, training, validation if source.validates else []))
    if not any(part.validation for part in parts):
        raise DataError(f"{data}: no set of the recipe validates; set validates = true for one")
    return parts


class Order:
    """The pictures of each step, as a function of the seed and the step alone, so runs resume.

    An epoch holds each set in proportion to its share, and repeats no picture needlessly.
    """

    def __init__(self, parts: list[Part], batch: int, seed: int) -> None:
        self.parts, self.batch, self.seed = parts, batch, seed
        shares = np.array([part.share for part in parts])
        pictures = sum(len(part.training) for part in parts)
        self.quotas = tuple(int(n) for n in np.ceil(shares / shares.sum() * pictures - 1e-6))
        self.steps_per_epoch = sum(self.quotas) / batch

    def draw(self, step: int) -> list[tuple[Part, Sample, np.random.Generator]]:
        sizes = tuple(len(part.training) for part in self.parts)
        drawn = []
        for position in range(step * self.batch, (step + 1) * self.batch):
            epoch, offset = divmod(position, sum(self.quotas))
            number, index = _epoch(sizes, self.quotas, self.seed, epoch)[offset]
            random = np.random.default_rng([self.seed, 1, position])
            drawn.append((self.parts[number], self.parts[number].training[index], random))
        return drawn


@lru_cache(maxsize=2)
def _epoch(sizes: tuple[int, ...], quotas: tuple[int, ...], seed: int, epoch: int) -> np.ndarray:
    """(N, 2): the number of a part, and of a picture in it."""
    random = np.random.default_rng([seed, 0, epoch])
    pairs = [
        (number, index)
        for number, (size, quota) in enumerate(zip(sizes, quotas, strict=True))
        for index in np.resize(random.permutation(size), quota)
    ]
    return random.permutation(np.array(pairs))
