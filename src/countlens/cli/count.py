import json
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from countlens.cli import console, options

if TYPE_CHECKING:
    from countlens.batch import Batch
    from countlens.job import Job

Form = Literal["table", "json", "jsonl", "csv"]
Printer = Callable[[dict[str, Any]], None]


def count(
    inputs: Annotated[
        list[str], Argument(help="Pictures, mosaics, videos, folders, or one rtsp:// address.")
    ],
    prompt: Annotated[
        list[str] | None,
        Option("--prompt", "-p", help="What to count; repeat it for more. Without one: people."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(help="Drop objects that fit this phrase better than the prompt.")
    ] = None,
    model: options.Model = None,
    threshold: options.Threshold = None,
    tile: options.Tile = None,
    scale: options.Scale = None,
    protocol: options.Protocol = None,
    zones: Annotated[
        Path | None, Option(metavar="FILE", help="Also count in the named polygons of a GeoJSON.")
    ] = None,
    every: Annotated[
        float, Option(metavar="SECONDS", help="Between the counted frames of a video or stream.")
    ] = 1.0,
    device: options.Device = "auto",
    form: Annotated[Form, Option("--format")] = "table",
    out: Annotated[
        Path | None, Option(help="Also save results and overlays here, and go on from them.")
    ] = None,
    save_video: Annotated[
        bool, Option("--save-video", help="With --out, record a stream's annotated video too.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Count on this Ray cluster: HOST:PORT or auto.")
    ] = None,
) -> None:
    """Count people, or what a phrase describes."""
    from countlens.batch import Batch
    from countlens.job import Job

    batch = Batch(inputs, every, out, save_video, ray)
    job = Job(
        prompt or [None],
        model,
        device,
        exclude or [],
        threshold=threshold,
        tile=tile,
        scale=scale,
        protocol=protocol,
        zones=zones,
    )
    for error in {str(error): error for error in job.refused.values()}.values():
        console.say_error(error)
    if not job.counters:
        raise Exit(max(map(console.exit_status, job.refused.values())))
    failed, total = bool(job.refused), len(batch.files)
    with ExitStack() as stack:
        # A service manager stops a job as Ctrl+C does, so that its files are finished.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        show = stack.enter_context(console.progress_bar()) if total > 1 else None
        print_record = stack.enter_context(_printer(form, batch, job))
        for record in stack.enter_context(closing(batch.run(job))):
            if "error" in record and "prompt" not in record:
                failed = True
                console.say(f"error: {record['error']}")
            print_record(record)
            if show:
                show(batch.finished / total, f"{batch.finished} of {total} done")
    if out:
        console.say(f"Results and overlays are in {out}")
    raise Exit(int(failed))


@contextmanager
def _printer(form: Form, batch: Batch, job: Job) -> Iterator[Printer]:
    """Every format prints a record when it comes, and keeps none."""
    from countlens.files import csv_lines
    from countlens.output import csv_columns, csv_row

    zones = [zone.name for zone in job.zones.zones] if job.zones else []
    if form == "table":
        yield _table_printer(batch, job, zones)
    elif form == "jsonl":
        yield lambda record: print(json.dumps(record), flush=True)
    elif form == "csv":
        columns = csv_columns(zones)
        print(csv_lines([columns]), end="")
        yield lambda record: print(csv_lines([csv_row(record, columns)]), end="", flush=True)
    else:
        opening = ["["]
        try:
            yield lambda record: print(
                (opening.pop() if opening else ",\n ") + json.dumps(record), end="", flush=True
            )
        finally:  # what was counted before an interruption is still a whole list
            print("[]" if opening else "]")


def _table_printer(batch: Batch, job: Job, zones: list[str]) -> Printer:
    from countlens.inputs import is_video
    from countlens.media import source_name

    timed = bool(batch.stream) or any(map(is_video, batch.files))
    sources = [batch.stream] if batch.stream else batch.files
    # Each heading, with the widest of what may stand below it.
    columns = [
        ("source", [str(source_name(source)) for source in sources]),
        *[("time", ["0" * (29 if batch.stream else 9)])] * timed,
        ("prompt", [str(prompt or "") for prompt in job.accepted]),
        ("count", []),
        ("90% range", ["0000 to 0000"]),
        ("model", [counter.name for counter in job.counters]),
        *((name, ["0000 (0.000/m²)"]) for name in zones),
        ("warnings", []),
    ]
    print_row = console.row_printer(columns)

    def print_record(record: dict[str, Any]) -> None:
        if "error" in record:
            return
        per_m2 = {name: f" ({value:.3f}/m²)" for name, value in record["per_m2"].items()}
        print_row(
            record["source"],
            *[record["timestamp"] or record["time"]] * timed,
            record["prompt"],
            round(record["count"]),
            None if record["low"] is None else f"{record['low']} to {record['high']}",
            record["model"],
            *(f"{round(record['zones'][name])}{per_m2.get(name, '')}" for name in zones),
            "; ".join(record["warnings"]),
        )

    return print_record
