"""A data folder, listed once, and the look-ups that all readers share."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from countlens.data.dataset import SPLIT_NAMES, Sample, split_of
from countlens.errors import DataError, one_line
from countlens.inputs import OUTPUT_MARKER, is_mosaic, open_picture
from countlens.media import is_picture, list_files, picture_size
from countlens.result import Floats

_PARSE_FAILURES = (
    *(OSError, ValueError, LookupError, TypeError),
    *(AttributeError, ArithmeticError, RecursionError),
)
_LARGEST_FILE = 10**9
_AS_WORD = r"(?<![^\W_]){}(?![^\W_])"
_LABEL_FOLDERS = ("annotations", "anno", "labels")  # their pictures lie in a folder beside them


class DataFolder:
    """`path` is a folder, or one annotation file, whose pictures then lie near it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DataError(f"{path}: no such file or folder; check the path")
        self.named_file = path if path.is_file() else None
        self.root = path.parent if self.named_file else path
        self.files = list_files(self.root, OUTPUT_MARKER)
        self.pictures = [file for file in self.files if is_picture(file)]
        if self.named_file and not self.pictures and self.root.name.lower() in _LABEL_FOLDERS:
            self.root = self.root.parent
            self.pictures = list(filter(is_picture, list_files(self.root, OUTPUT_MARKER)))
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

    @cached_property
    def json_files(self) -> dict[Path, Any]:
        """Parsed once for all readers. A broken one may not be labels, so it is only a problem."""
        parsed = {}
        for file in self.annotations(".json", ".geojson"):
            try:
                parsed[file] = read_json(file)
            except DataError as error:
                self.problems.append(str(error))
        return parsed

    @cached_property
    def mosaics(self) -> list[Path]:
        return [p for p in self.pictures if p.suffix.lower() in (".tif", ".tiff") and is_mosaic(p)]

    def json_with(self, *keys: str) -> dict[Path, dict[str, Any]]:
        return {
            file: content
            for file, content in self.json_files.items()
            if isinstance(content, dict) and content.keys() >= set(keys)
        }

    @cached_property
    def _xml_files(self) -> dict[Path, ElementTree.Element]:
        return {file: _read_xml(file) for file in self.annotations(".xml")}

    def xml_with(self, root_tag: str) -> dict[Path, ElementTree.Element]:
        return {file: root for file, root in self._xml_files.items() if root.tag == root_tag}

    def has_picture(self, name: str) -> bool:
        return _folded(_stem(PureWindowsPath(name.strip()))) in self._by_stem

    def paired_name(self, annotation: Path, name_inside: str | None) -> str:
        """Files are often renamed in pairs, which leaves the name inside stale."""
        stem = annotation.stem
        return stem if self.has_picture(stem) else name_inside or stem

    def implied_name(self, annotation: Path) -> str:
        """For labels that name no picture: the one that their file is called after, or the only."""
        if self.has_picture(annotation.stem):
            return annotation.stem
        called = _folded(annotation.stem)
        within = [s for s in self._by_stem if re.search(_AS_WORD.format(re.escape(s)), called)]
        if within:
            return max(within, key=len)
        beside = [picture for picture in self.pictures if picture.parent == annotation.parent]
        candidates = beside or self.pictures
        return candidates[0].name if len(candidates) == 1 else annotation.stem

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

    def picture_for(self, name: str, annotation: Path, place: str = "") -> Path | None:
        """The picture that an annotation labels as `name`; a missing one is noted as a problem."""
        if picture := self.find_picture(name, annotation):
            self.claim(picture, annotation, name)
        else:
            self.problems.append(f"{annotation}{place}: its picture '{name}' is missing")
        return picture

    def find_picture(self, name: str, annotation: Path) -> Path | None:
        """Labels often hold another machine's path.

        Among pictures of that name the one wins that ends most like the path, and then the one
        that lies nearest to the annotation.
        """
        written = PureWindowsPath(name.strip())
        wanted = [_folded(part) for part in reversed(written.parts)]
        near = {_folded(part) for part in annotation.parent.parts}

        def likeness(picture: Path) -> tuple[int, ...]:
            parts = [_folded(part) for part in picture.parts]
            same_end = sum(a == b for a, b in zip(wanted, reversed(parts), strict=False))
            exact_name = picture.name == written.name
            return same_end, len(near.intersection(parts[:-1])), exact_name, -len(parts)

        # Benchmarks repeat their file names in each split.
        split = split_of(annotation, self.root)
        namesakes = self._by_stem.get(_folded(_stem(written)), [])
        namesakes = [p for p in namesakes if not split or split_of(p, self.root) in (split, None)]
        ranked = sorted(namesakes, key=likeness, reverse=True)
        if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
            raise DataError(
                f"{annotation}: '{name}' could be {ranked[0]} or {ranked[1]}; rename one of them"
            )
        return ranked[0] if ranked else None

    def claim(self, picture: Path, annotation: Path, name: str = "") -> None:
        """Labels from two places must not pile up on one picture."""
        written = PureWindowsPath(name.strip() or picture.name)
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
        cause = f"{error} is missing" if isinstance(error, KeyError) else one_line(error)
        raise DataError(f"{where}: cannot be read as {expected} ({cause})") from None


def size_of(picture: Path) -> tuple[int, int]:
    return open_picture(picture).size if is_mosaic(picture) else picture_size(picture)


def _not_too_large(path: Path) -> Path:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError("it is larger than 1 GB; split it")
    return path


def read_text(path: Path) -> str:
    with reading(path, "UTF-8 text"):
        return _not_too_large(path).read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(_not_too_large(path).read_bytes())


def _read_xml(path: Path) -> ElementTree.Element:
    with reading(path, "XML", ElementTree.ParseError):
        return ElementTree.parse(_not_too_large(path)).getroot()


def text_of(element: ElementTree.Element, tag: str) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise ValueError(f"<{tag}> is missing")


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


def _stem(written: PureWindowsPath) -> str:
    return written.stem if is_picture(Path(written.name)) else written.name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
