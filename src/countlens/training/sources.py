"""The data sets of a run, split, and the seeded order in which their pictures are drawn."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from countlens.data import Dataset, Sample, read_dataset, relabel
from countlens.data.splits import with_fold, with_validation
from countlens.errors import DataError
from countlens.training.recipe import Source
from countlens.training.team import Team


@dataclass(frozen=True)
class Part:
    source: Source
    dataset: Dataset
    training: list[Sample]
    validation: list[Sample]

    @property
    def share(self) -> float:
        return self.source.share or len(self.training)


def read_parts(
    data: Path, sources: tuple[Source, ...], fine_tuning: bool = False, complete: bool = False
) -> list[Part]:
    """The recipe's sets below `data`; if it holds none of them, `data` itself is the one set."""
    if not any((data / source.path).exists() for source in sources):
        sources = (Source(),)
    parts = []
    for source in sources:
        dataset = read_dataset(data / source.path, complete=complete)
        dataset = relabel(dataset, source.labels) if source.labels else dataset
        dataset = with_fold(dataset, source.fold) if source.fold else dataset
        dataset = with_validation(dataset, source.drop_copies, fine_tuning)
        training, validation = (
            [sample for sample in dataset.samples if sample.split == split]
            for split in ("train", "val")
        )
        if not training or (source.validates and not validation):
            raise DataError(
                f"{data / source.path}: training needs at least two different labelled photos "
                "or plots outside the test split, one of them for validation"
            )
        parts.append(Part(source, dataset, training, validation if source.validates else []))
    if not any(part.validation for part in parts):
        raise DataError(f"{data}: no set of the recipe validates; set validates = true for one")
    return parts


class Order:
    """The pictures of each step, as a function of the seed and the step alone, so runs resume.

    An epoch holds each set in proportion to its share, and repeats no picture needlessly.
    """

    def __init__(self, parts: list[Part], batch: int, seed: int, team: Team | None = None) -> None:
        """The team shares each batch, which grows if it cannot be shared evenly."""
        self.parts, self.seed, self.team = parts, seed, team or Team()
        self.batch = batch + -batch % self.team.size
        shares = np.array([part.share for part in parts])
        pictures = sum(len(part.training) for part in parts)
        self._quotas = np.ceil(shares / shares.sum() * pictures - 1e-6).astype(int).tolist()
        self._pools = [_pool(part) for part in parts]
        self._epoch = lru_cache(maxsize=2)(self._shuffle)
        self.steps_per_epoch = sum(self._quotas) / self.batch

    def draw(self, step: int) -> list[tuple[Part, Sample, np.random.Generator]]:
        drawn, first = [], step * self.batch
        for position in range(first + self.team.rank, first + self.batch, self.team.size):
            epoch, offset = divmod(position, sum(self._quotas))
            number, index = self._epoch(epoch)[offset]
            random = np.random.default_rng([self.seed, 1, position])
            drawn.append((self.parts[number], self.parts[number].training[index], random))
        return drawn

    def _shuffle(self, epoch: int) -> np.ndarray:
        """(N, 2): the number of a part, and of a picture in it."""
        random = np.random.default_rng([self.seed, 0, epoch])
        pairs = [
            (number, index)
            for number, (pool, quota) in enumerate(zip(self._pools, self._quotas, strict=True))
            for index in np.resize(random.permutation(pool), quota)
        ]
        return random.permutation(np.array(pairs))


def _pool(part: Part) -> np.ndarray:
    """Picture numbers. When balancing, one with a label n times rarer repeats root n times."""
    held = [[label for label, found in s.objects.items() if found] for s in part.training]
    pictures = Counter(label for labels in held for label in labels)
    most = max(pictures.values(), default=1)
    repeats = [
        max((round((most / pictures[n]) ** 0.5) for n in labels), default=1) for labels in held
    ]
    return np.repeat(np.arange(len(held)), repeats if part.source.balance else 1)
