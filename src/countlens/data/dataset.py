"""What every reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from countlens.config import Phrase
from countlens.errors import DataError
from countlens.result import Floats

UNNAMED = ""
_NUMBERS_SHOWN = 20
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "train_data"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "test_data"), "test"),
}


@dataclass(frozen=True)
class Objects:
    """The labelled objects of one kind in one picture, in its pixels."""

    points_xy: Floats = field(default_factory=lambda: np.empty((0, 2)))  # (N, 2)
    sizes_wh: Floats = field(default_factory=lambda: np.empty((0, 2)))  # (N, 2); NaN: no box

    @classmethod
    def from_points(cls, points_xy: Any) -> Self:
        points = np.asarray_chkfinite(points_xy, np.float64).reshape(-1, 2)
        return cls(points, np.full_like(points, np.nan))

    @classmethod
    def from_boxes(cls, centres_and_sizes: Any) -> Self:
        boxes = np.asarray(centres_and_sizes, np.float64).reshape(-1, 4)
        return cls(boxes[:, :2], boxes[:, 2:])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        parts = [cls(), *parts]
        return cls(
            np.concatenate([part.points_xy for part in parts]),
            np.concatenate([part.sizes_wh for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.points_xy)


@dataclass(frozen=True)
class Origin:
    """Where a picture's objects are written down."""

    file: Path
    unit: str  # what the numbers count, such as "line"
    numbers: dict[str, list[int]]  # by label, one for each object

    def name(self, numbers: Sequence[int]) -> str:
        listed = ", ".join(map(str, numbers[:_NUMBERS_SHOWN]))
        more = ", ..." * (len(numbers) > _NUMBERS_SHOWN)
        return f"{self.file}, {self.unit}{'s' * (len(numbers) > 1)} {listed}{more}"


@dataclass(frozen=True)
class Sample:
    image: Path
    # Only labels that are complete for this picture: one that is absent is unknown, not zero.
    objects: dict[str, Objects]
    split: str | None = None
    # Such as a density level; evaluation reports each value of a tag on its own.
    tags: dict[str, str] = field(default_factory=dict)
    origin: Origin | None = None
    plot: str | None = None  # for a tile, the plot that it was cut from

    @property
    def all_objects(self) -> Objects:
        return Objects.joined(list(self.objects.values()))

    @property
    def holds_nothing(self) -> bool:
        """Labelled as empty without naming of what, so it is empty for every phrase."""
        return list(self.objects) == [UNNAMED] and not self.objects[UNNAMED]

    def answers(self, phrases: Mapping[str, Phrase]) -> dict[Phrase, Objects]:
        """The right answer to each phrase that this picture has one for.

        `phrases` gives each label's. Labels that mean the same phrase are joined.
        """
        labelled = dict.fromkeys(phrases, Objects()) if self.holds_nothing else self.objects
        parts: dict[Phrase, list[Objects]] = {}
        for label, objects in labelled.items():
            if label in phrases:
                parts.setdefault(phrases[label], []).append(objects)
        return {phrase: Objects.joined(found) for phrase, found in parts.items()}


@dataclass(frozen=True)
class Dataset:
    kind: str
    samples: list[Sample]
    # What was passed over or looks wrong, each naming its file.
    problems: list[str] = field(default_factory=list)
    # Class and attribute of each label, for sets that annotate them.
    phrases: dict[str, Phrase] = field(default_factory=dict)
    # All labels of a set in which some may be complete in no picture.
    named_labels: frozenset[str] = frozenset()
    metres_per_pixel: float | None = None

    @property
    def labels(self) -> list[str]:
        return sorted({label for sample in self.samples for label in sample.objects} - {UNNAMED})

    def require_all_labels(self) -> None:
        """A density model counts all labels together, so none may be unknown in a picture."""
        for sample in self.samples:
            if unknown := self.named_labels.difference(sample.objects):
                raise DataError(
                    f"{sample.image}: '{min(unknown)}' is not checked there, but a density model "
                    "counts all labels together; check it, or keep to one label"
                )


def split_of(path: Path, root: Path) -> str | None:
    """The split that the folders between `root` and a file name, if any."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLIT_NAMES[f.lower()] for f in folders if f.lower() in SPLIT_NAMES), None)
