"""A data folder, listed once, and the look-ups that all readers share."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from countlens.data.dataset import SPLIT_NAMES, Sample, split_of
from countlens.errors import DataError, one_line
from countlens.media import is_picture, list_files
from countlens.result import Floats

_PARSE_FAILURES = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class DataFolder:
    """`path` is a folder, or one annotation file, whose pictures then lie near it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DataError(f"{path}: no such file or folder; check the path")
        self.named_file = path if path.is_file() else None
        self.root = path.parent if self.named_file else path
        self.files = list_files(self.root)
        self.pictures = [file for file in self.files if is_picture(file)]
        self.problems: list[str] = []
        self._claims: dict[Path, tuple[Path, PureWindowsPath]] = {}
        self._by_stem = defaultdict(list)
        for picture in self.pictures:
            self._by_stem[_folded(picture.stem)].append(picture)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def annotations(self, *suffixes: str) -> list[Path]:
        """Candidate annotation files: only the named one, if the user named one."""
        return [file for file in self.with_suffix(*suffixes) if self.named_file in (None, file)]

    def named(self, name: str) -> list[Path]:
        return [file for file in self.files if file.name.lower() == name.lower()]

    def split_lists(self) -> dict[Path, str]:
        """Files such as `train.txt`, and the split that each lists."""
        stems = {file: file.stem.lower() for file in self.with_suffix(".txt")}
        return {file: SPLIT_NAMES[stem] for file, stem in stems.items() if stem in SPLIT_NAMES}

    def image_sets(self) -> dict[str, str]:
        """The split of each picture's stem, from the lists in an `ImageSets` folder."""
        return {
            stem.strip(): split
            for file, split in self.split_lists().items()
            if "imagesets" in str(file).lower()
            for stem in read_text(file).splitlines()
        }

    def picture_for(self, name: str, annotation: Path) -> Path | None:
        """The picture that an annotation means by `name`; a missing one is noted as a problem.

        Labels often hold another machine's path. Among pictures of that name the one wins that
        ends most like the path, and then the one that lies nearest to the annotation.
        """
        written = PureWindowsPath(name.strip())
        stem = written.stem if is_picture(Path(written.name)) else written.name
        wanted = [_folded(part) for part in reversed(written.parts)]
        near = {_folded(part) for part in annotation.parent.parts}

        def likeness(picture: Path) -> tuple[int, ...]:
            parts = [_folded(part) for part in picture.parts]
            same_end = sum(a == b for a, b in zip(wanted, reversed(parts), strict=False))
            exact_name = picture.name == written.name
            return same_end, len(near.intersection(parts[:-1])), exact_name, -len(parts)

        # Benchmarks repeat their file names in each split.
        split = split_of(annotation, self.root)
        namesakes = self._by_stem.get(_folded(stem), [])
        namesakes = [p for p in namesakes if not split or split_of(p, self.root) in (split, None)]
        ranked = sorted(namesakes, key=likeness, reverse=True)
        if not ranked:
            self.problems.append(f"{annotation}: its picture '{name}' is missing")
            return None
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise DataError(
                f"{annotation}: '{name}' could be {ranked[0]} or {ranked[1]}; rename one of them"
            )
        self._claim(ranked[0], annotation, written)
        return ranked[0]

    def _claim(self, picture: Path, annotation: Path, written: PureWindowsPath) -> None:
        """Labels from two places must not pile up on one picture."""
        first, first_written = self._claims.setdefault(picture, (annotation, written))
        folders = {_folded(path.parent.name) for path in (written, first_written)} - {""}
        if first != annotation or len(folders) > 1:
            raise DataError(
                f"{picture}: both '{first_written}' in {first} and '{written}' in {annotation} "
                "lead to it; restore the missing picture, or remove the repeated labels"
            )

    def note_unlabelled(self, samples: list[Sample]) -> None:
        labelled = {sample.image for sample in samples}
        self.problems += [f"{p}: has no labels" for p in self.pictures if p not in labelled]


@contextmanager
def reading(where: object, expected: str, *also: type[Exception]) -> Iterator[None]:
    """Turn any failure to parse into an error that names the file."""
    failures: tuple[type[Exception], ...] = (*_PARSE_FAILURES, *also)
    try:
        yield
    except failures as error:
        raise DataError(f"{where}: cannot be read as {expected} ({one_line(error)})") from None


def read_text(path: Path) -> str:
    with reading(path, "UTF-8 text"):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def read_numbers(path: Path, columns: str) -> Floats:
    """A text table with these space-separated columns."""
    width, rows = len(columns.split()), []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = line.replace(",", " ").split()
        if cells and len(cells) != width:
            raise DataError(f"{path}, line {number}: expected '{columns}', found '{line[:60]}'")
        rows += cells
    with reading(path, f"rows of '{columns}'"):
        return np.asarray_chkfinite(rows, float).reshape(-1, width)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
