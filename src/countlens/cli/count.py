import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from countlens.cli import console, options
from countlens.errors import OutputError


def count(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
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
    device: options.Device = "auto",
    form: Annotated[Literal["table", "json", "jsonl", "csv"], Option("--format")] = "table",
    out: Annotated[Path | None, Option(help="Also save results and overlays here.")] = None,
) -> None:
    """Count people, or what a phrase describes."""
    from countlens.files import csv_lines
    from countlens.job import Job, find_pictures
    from countlens.output import CSV_COLUMNS, OutputFolder, csv_row

    job = Job(
        prompt or [None],
        model,
        device,
        exclude or [],
        threshold=threshold,
        tile=tile,
        scale=scale,
        protocol=protocol,
    )
    for error in {str(error): error for error in job.refused.values()}.values():
        console.say_error(error)
    if not job.counters:
        raise Exit(max(map(console.exit_status, job.refused.values())))
    asked = json.dumps([job.exclude, model, job.options])
    folder = OutputFolder(out, asked) if out else None
    failed, kept = bool(job.refused), []
    if form == "csv":
        print(csv_lines([CSV_COLUMNS]), end="")
    try:
        for source in console.track(list(dict.fromkeys(find_pictures(inputs)))):
            counted = job.count(source)
            if counted.error:
                failed = True
                console.say_error(counted.error)
            for record in counted.records:
                if form == "jsonl":
                    print(json.dumps(record), flush=True)
                elif form == "csv":
                    print(csv_lines([csv_row(record)]), end="", flush=True)
                elif form == "json":
                    kept.append(json.dumps(record))
                elif "error" not in record:
                    kept.append(_table_row(record))
            try:
                if folder:
                    folder.add(counted)
            except OutputError as error:
                failed = True
                console.say_error(error)
    finally:  # what was counted before an interruption is not lost
        if form == "json":
            print("[" + ",\n ".join(kept) + "]")
        elif kept:
            console.print_table(("picture", "prompt", "count", "90% range", "model"), kept)
        if folder:
            folder.save()
            console.say(f"Results and overlays are in {out}")
    raise Exit(int(failed))


def _table_row(record: dict[str, Any]) -> Any:
    bounds = None if record["low"] is None else f"{record['low']} to {record['high']}"
    return record["source"], record["prompt"], round(record["count"]), bounds, record["model"]
