"""Tables as people save them: any delimiter, order and case of columns, and a title on top."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from countlens.data.folder import read_text, reading
from countlens.data.numbers import decimal_mark, parse_number, parse_plain
from countlens.errors import DataError
from countlens.result import Floats

_TITLE_LINES = 20
_HEADER_BYTES = 2**16
_ROWS_AT_ONCE = 512  # few, so that the garbage collector never has to walk them
_OTHER_NAMES = {
    "image": ("filename", "file_name", "file name", "file", "picture", "photo"),
    "label": ("class", "species", "category"),
}


@dataclass(frozen=True)
class Table:
    file: Path
    lines: list[int]
    columns: dict[str, list[str]]

    def column(self, name: str) -> list[str]:
        return self.columns.get(name) or [""] * len(self.lines)

    def error(self, row: int, cause: object) -> DataError:
        return DataError(f"{self.file}, line {self.lines[row]}: {cause}")

    def groups(self, *keys: Sequence[str]) -> dict[tuple[str, ...], list[int]]:
        """The rows of each combination of values."""
        rows = defaultdict(list)
        for row, key in enumerate(zip(*keys, strict=True)):
            rows[key].append(row)
        return rows

    def boxes(self, with_sizes: bool = True) -> Floats:
        """(N, 4) x, y, width and height, with NaN for empty cells."""
        names = ("x", "y", "width", "height")[: 4 if with_sizes else 2]
        present = {name: self.columns[name] for name in names if name in self.columns}
        mark = _mark(list(present.values()))
        boxes = np.full((len(self.lines), 4), np.nan)
        for name, cells in present.items():
            plain = parse_plain(cells, mark)
            boxes[:, names.index(name)] = list(self._parse(name, mark)) if plain is None else plain
        for row in np.flatnonzero(np.isnan(boxes[:, :2]).sum(1) == 1):
            raise self.error(int(row), "x and y must both be given, or neither")
        return boxes

    def _parse(self, name: str, mark: str | None) -> Iterator[float]:
        for row, cell in enumerate(self.columns[name]):
            try:
                yield parse_number(cell, mark) if cell else np.nan
            except ValueError as error:
                raise self.error(row, f"{name} {error}") from None


def _mark(columns: list[list[str]]) -> str | None:
    used = {mark for mark in ".," for cells in columns if mark in "".join(cells)}
    if "," not in used:
        return None
    # With only one mark in use, a cell that shows its meaning settles it for all.
    early = decimal_mark(columns[0][:_ROWS_AT_ONCE]) if len(used) == 1 else None
    return early or decimal_mark(chain(*columns))


def mentions(file: Path, *names: str) -> bool:
    """Other tables in a folder are none of our business, whatever state they are in."""
    with reading(file, "a table"), file.open("rb") as table:
        top = table.read(_HEADER_BYTES).lower().decode("ascii", "replace")
    words = set(re.findall(r"\w+", top))
    return all(words.intersection((name, *_OTHER_NAMES.get(name, ()))) for name in names)


def read_table(file: Path, *required: str) -> Table | None:
    """None if the file has no header with these columns."""
    text = read_text(file)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            tops = map(_as_header, islice(reader, _TITLE_LINES))
            if header := next((row for row in tops if set(required).issubset(row)), None):
                return _table(file, header, ((reader.line_num, row) for row in reader))
        except csv.Error as error:
            raise DataError(f"{file}, line {reader.line_num}: {error}") from None
    return None


def _as_header(row: list[str]) -> list[str]:
    header = [cell.strip().lower() for cell in row]
    for name, others in _OTHER_NAMES.items():
        if name not in header and (found := [other for other in others if other in header]):
            header[header.index(found[0])] = name
    return header


def _table(file: Path, header: list[str], numbered: Iterator[tuple[int, list[str]]]) -> Table:
    for name in ("image", "x", "y", "label"):
        if header.count(name) > 1:
            raise csv.Error(f"two columns are called '{name}'; remove one")
    width, x = len(header), header.index("x")
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in header]
    while chunk := list(islice(numbered, _ROWS_AT_ONCE)):
        rows = []
        for line, row in chunk:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise DataError(
                        f"{file}, line {line}: more cells than the header has; "
                        "quote cells that hold commas"
                    )
                row = (row + [""] * width)[:width]
            if row[x][:1].isdigit() or ("".join(row).strip() and _as_header(row) != header):
                lines.append(line)
                rows.append(row)
        for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
            column += map(str.strip, cells)
    return Table(file, lines, dict(zip(header, columns, strict=True)))
