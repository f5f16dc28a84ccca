import json
from pathlib import Path
from typing import Annotated

from typer import Option

from countlens.cli import console, options
from countlens.cli.check import Complete
from countlens.errors import UsageError, require_extra

_LABELS_SHOWN = 20


def evaluate(
    data: options.Data,
    model: options.Model = None,
    split: Annotated[
        str | None, Option(help="train, val, test, all or fold-N. By default test, val or all.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="LABEL=PHRASE", help="Score only this label, asked for by this phrase."),
    ] = None,
    protocol: options.Protocol = None,
    threshold: options.Threshold = None,
    tile: options.Tile = None,
    scale: options.Scale = None,
    device: options.Device = "auto",
    complete: Complete = False,
    form: options.TableOrJson = "table",
    out: Annotated[Path | None, Option(help="Save the figures and an HTML report here.")] = None,
    compare: options.Compare = None,
) -> None:
    """Measure a model's errors on labelled pictures."""
    from countlens import evaluation
    from countlens.counter.loading import load
    from countlens.files import require_writable
    from countlens.report.tables import figure_table

    if any("=" not in pair for pair in label or []):
        raise UsageError("write --label as LABEL=PHRASE, such as 'head=person without a helmet'")
    if compare and not out:
        raise UsageError("--compare draws into the report, so it needs --out")
    if out:
        require_extra("train", "matplotlib")
        require_writable(out)
    evaluations = []
    for name in (model, load(compare, device)) if compare else (model,):
        result = evaluation.evaluate(
            data,
            name,
            split=split,
            labels=dict(pair.split("=", 1) for pair in label or []),
            device=device,
            complete=complete,
            on_problem=console.problem_reporter(),
            track=console.track,
            protocol=protocol,
            threshold=threshold,
            tile=tile,
            scale=scale,
        )
        evaluations.append(result)
    figures = evaluations[0].figures
    if form == "json":
        print(json.dumps(figures, indent=1))
    else:
        rules = f", protocol {figures['protocol']}" if figures["protocol"] else ""
        print(console.plain(f"{figures['model']} on {figures['kind']}, {figures['split']}{rules}"))
        for name, phrase in list(figures["labels"].items())[:_LABELS_SHOWN]:
            if name != phrase:
                print(
                    console.plain(f"label '{name}' is counted as: {phrase or 'part of the total'}")
                )
        console.print_table(*figure_table(figures))
    if out:
        from countlens.report.pages import save_evaluation

        save_evaluation(evaluations, out)
        console.say(f"The report is {out / 'report.html'}")
