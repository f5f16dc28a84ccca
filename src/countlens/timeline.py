"""The plot of count over time."""

import math
import warnings
from array import array
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

from matplotlib.figure import Figure

from countlens.files import replacing
from countlens.result import Record

_MOST_ZONES = 6
_ERROR, _WARNING = "no count", "warning"
_MARKS = {_ERROR: ("x", "#c0261d"), _WARNING: ("^", "#b87a00")}


class Timeline:
    """Keeps two numbers for each count, not its record."""

    def __init__(self) -> None:
        self._lines: dict[str, array[float]] = defaultdict(lambda: array("d"))  # time, count, ...
        self._marks = {kind: array("d") for kind in _MARKS}
        self._start: str | None = None

    def add(self, record: Record) -> None:
        time = record.get("time")
        if time is None or ("error" in record and "prompt" in record):
            return
        if self._start is None and record["timestamp"]:
            start = datetime.fromisoformat(record["timestamp"]) - timedelta(seconds=time)
            self._start = f"{start:%Y-%m-%d %H:%M:%S} UTC"
        if "error" in record:
            self._marks[_ERROR].append(time)
            for line in self._lines.values():  # a gap, never a zero
                line.extend((time, math.nan))
            return
        subject = (record["prompt"] or "count")[:40]
        self._lines[subject].extend((time, record["count"]))
        if len(record["zones"]) <= _MOST_ZONES:
            for name, count in record["zones"].items():
                self._lines[f"{subject} in {name[:40]}"].extend((time, count))
        if record["warnings"]:
            self._marks[_WARNING].append(time)

    def save(self, path: Path) -> None:
        figure = Figure((10, 4), dpi=120, layout="constrained")
        axes = figure.subplots()
        for label, line in self._lines.items():
            axes.plot(line[::2], line[1::2], marker=".", markersize=3, label=label)
        for kind, times in self._marks.items():
            if times:
                (marker, colour), top = _MARKS[kind], axes.get_xaxis_transform()
                axes.plot(times, [0.97] * len(times), marker, c=colour, label=kind, transform=top)
        axes.set_xlabel(f"seconds after {self._start}" if self._start else "seconds")
        axes.set_ylim(0, max(1, 1.1 * axes.get_ylim()[1]))
        axes.grid(alpha=0.3)
        if axes.lines:
            for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
                text.set_parse_math(False)
        # The font lacks some scripts, which is no reason to print.
        with replacing(path) as scratch, warnings.catch_warnings(action="ignore"):
            figure.savefig(scratch)
