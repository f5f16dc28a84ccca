"""What the readers of labelling tools share: from single objects to a data set."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from countlens.data import expressions
from countlens.data.dataset import UNNAMED, Dataset, Objects, Origin, Sample, split_of
from countlens.data.expressions import Kind
from countlens.data.folder import DataFolder, reading, size_of
from countlens.data.orientation import orientation_of, swaps_sides, upright
from countlens.errors import DataError, PictureError
from countlens.result import Floats

_SIZE_SLACK = 2


def _no_rows() -> dict[Any, array[float]]:
    return defaultdict(lambda: array("d"))


@dataclass
class Sheet:
    """One picture's labels, as its reader finds them."""

    image: Path
    file: Path
    size_wh: tuple[int, int]
    split: str | None
    orientation: int | None = None  # set if the labels are in stored, not upright, pixels
    checked: set[str] | None = None  # the labels that are complete; by default all
    unknown: set[str] = field(default_factory=set)  # those that are not
    # Flat, since there may be millions: x, y, width, height, and the line or object's number.
    rows: dict[Kind, array[float]] = field(default_factory=_no_rows)

    def add(
        self,
        label: str | None,
        box: Sequence[float],
        number: int,
        attributes: Mapping[str, object] | None = None,
    ) -> None:
        kind = (
            UNNAMED if label is None else str(label),
            expressions.attributes(attributes) if attributes else (),
        )
        self.rows[kind].extend((*box, number))

    def extend(self, label: str, boxes: Floats, numbers: Any) -> None:
        self.rows[label, ()].frombytes(np.column_stack([boxes, numbers]).astype(float).tobytes())


class Collector:
    def __init__(self, folder: DataFolder, kind: str, unit: str) -> None:
        """`unit` is what the objects' numbers count, such as "line"."""
        self._folder, self._kind, self._unit = folder, kind, unit
        self._sheets: dict[Path, Sheet] = {}
        self._spellings: dict[str, str] = {}
        self._left_out: set[Path] = set()

    def declare(self, labels: Iterable[str]) -> None:
        """Fix the order of labels, which is otherwise that of their first use."""
        for label in labels:
            self._spelled(label)

    def sheet(
        self, name: str, file: Path, place: str = "", stated_size: Sequence[Any] = (None, None)
    ) -> Sheet | None:
        """For the picture that `file` calls `name`; None, and a problem, if it cannot be used."""
        return self.sheet_of(self._folder.picture_for(name, file, place), file, stated_size)

    def sheet_of(
        self, image: Path | None, file: Path, stated_size: Sequence[Any] = (None, None)
    ) -> Sheet | None:
        if image is None or image in self._left_out:
            return None
        if image in self._sheets:
            return self._sheets[image]
        try:
            sheet = Sheet(image, file, size_of(image), split_of(image, self._folder.root))
            _match_size(sheet, stated_size)
        except PictureError as error:
            self._folder.problems.append(str(error))
            self._left_out.add(image)
            return None
        return self._sheets.setdefault(image, sheet)

    def leave_out(self, sheet: Sheet, cause: str) -> None:
        self._folder.problems.append(f"{sheet.file}: {sheet.image.name} is left out: {cause}")
        self._left_out.add(sheet.image)
        self._sheets.pop(sheet.image, None)

    def dataset(self) -> Dataset:
        kinds = dict.fromkeys(kind for sheet in self._sheets.values() for kind in sheet.rows)
        names = {kind: self._spelled(text) for kind, text in expressions.expressions(kinds).items()}
        used = set(names.values()) - {UNNAMED}
        labels = [label for label in self._spellings.values() if label in used] or [UNNAMED]
        samples = [self._sample(sheet, names, labels) for sheet in self._sheets.values()]
        usable = [sample for sample in samples if sample.objects]
        return Dataset(self._kind, usable, named_labels=frozenset(used))

    def _spelled(self, label: str) -> str:
        """Labels that differ only in case, spacing or the coding of accents are one."""
        written = unicodedata.normalize("NFC", " ".join(label.split()))
        key = unicodedata.normalize("NFKC", written).casefold().strip(".")
        return self._spellings.setdefault(key, written)

    def _sample(self, sheet: Sheet, names: dict[Kind, str], labels: list[str]) -> Sample:
        rows = _no_rows()
        for kind, found in sheet.rows.items():
            rows[names[kind]] += found
        origin = Origin(sheet.file, self._unit, {})
        if rows[UNNAMED] and labels != [UNNAMED]:
            place = origin.name([int(number) for number in rows[UNNAMED][4::5]])
            raise DataError(f"{place}: some points have no label; name all points or none")
        checked = {UNNAMED} if sheet.checked is None else set(map(self._spelled, sheet.checked))
        unknown = {name for (label, _), name in names.items() if label in sheet.unknown}
        objects = {}
        for label in labels:
            # A mark without a label speaks for all labels.
            if not checked & {label, UNNAMED} or label in unknown:
                continue
            table = np.array(rows[label], float).reshape(-1, 5)
            boxes, numbers = table[:, :4], table[:, 4].astype(int)
            faulty = ~np.isfinite(boxes[:, :2]).all(1) | np.isinf(boxes).any(1)
            if faulty.any():
                place = origin.name(numbers[faulty].tolist())
                raise DataError(f"{place}: not a finite number, for {sheet.image.name}")
            boxes[(boxes[:, 2:] <= 0).any(1), 2:] = np.nan  # a click with the box tool
            if sheet.orientation:
                boxes = upright(boxes, sheet.orientation, sheet.size_wh)
            objects[label], origin.numbers[label] = Objects.from_boxes(boxes), numbers.tolist()
        return Sample(sheet.image, objects, sheet.split, origin=origin)


def _match_size(sheet: Sheet, stated_size: Sequence[Any]) -> None:
    """The size that a tool states shows whether it turned the photo, and if it is the same one."""
    with reading(sheet.file, f"the size of {sheet.image.name}"):
        stated = np.array([float(side or 0) for side in stated_size])
    if not stated.all() or np.abs(stated - sheet.size_wh).max() <= _SIZE_SLACK:
        return
    sheet.orientation = orientation_of(sheet.image)
    if not (swaps_sides(sheet.orientation) and tuple(stated[::-1]) == sheet.size_wh):
        raise PictureError(
            f"{sheet.file}: {sheet.image.name} is left out: it was labelled at {stated[0]:g} x "
            f"{stated[1]:g}, but is {sheet.size_wh[0]} x {sheet.size_wh[1]}; use the original"
        )
