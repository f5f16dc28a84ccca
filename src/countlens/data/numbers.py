"""Numbers as spreadsheets save them, with either mark for decimals and for thousands."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from countlens.result import Floats

# Such a cell may be a decimal, or a whole number with a thousands mark.
_TWO_MEANINGS = re.compile(r"-?[1-9]\d?[.,]\d{3}")
_LAST_MARK = re.compile(r"([.,])\d+$")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the cells with only one meaning agree on, if they do."""
    marks = {
        found[1]
        for cell in cells
        if (found := _LAST_MARK.search(cell)) and not _TWO_MEANINGS.fullmatch(cell)
    }
    return marks.pop() if len(marks) == 1 else None


def parse_plain(cells: list[str], mark: str | None) -> Floats | None:
    """Many cells at once, with NaN for empty ones; None if any needs `parse_number`."""
    used, other = (",", ".") if mark == "," else (".", ",")
    if other in "".join(cells):
        return None
    try:
        values = np.array([float(cell.replace(used, ".") or "nan") for cell in cells])
    except ValueError:
        return None
    return values if (~np.isfinite(values)).sum() == cells.count("") else None


def parse_number(cell: str, mark: str | None) -> float:
    """`mark` is the table's `decimal_mark`. A point is a decimal point unless it says otherwise."""
    text = unicodedata.normalize("NFKC", cell).replace(" ", "")
    last = _LAST_MARK.search(text)
    if last and _TWO_MEANINGS.fullmatch(text) and last[1] != (mark or "."):
        raise ValueError(
            f"'{cell}' could be {text.replace(last[1], '')} or {text.replace(',', '.')}; "
            "save the table without thousands separators, and with decimal points"
        )
    if last:
        text = text.replace("," if last[1] == "." else ".", "").replace(",", ".")
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"must be a number of pixels, not '{cell}'")
