"""What `evaluate --out` and a training run leave behind."""

import json
from pathlib import Path
from typing import Any

from countlens import checkpoint, draw
from countlens.config import ModelInfo
from countlens.data import nwpu
from countlens.evaluation import Evaluation
from countlens.files import csv_lines, write_text
from countlens.media import load_picture
from countlens.report import html, plots
from countlens.report.tables import figure_table, training_tables
from countlens.result import Count
from countlens.scoring import Outcome

_WORST_CASES = 6


def save_evaluation(evaluations: list[Evaluation], out: Path) -> None:
    """The first model's figures and counts, and a report with all models side by side."""
    first = evaluations[0]
    write_text(out / "evaluation.json", json.dumps(first.figures, indent=1))
    rows = [
        (o.count.source, o.count.prompt, len(o.truth) if o.sample.objects else None, o.count.count)
        for o in first.outcomes
    ]
    write_text(
        out / "evaluation.csv", csv_lines([("source", "prompt", "true", "count"), *rows], True)
    )
    if (first.figures["kind"], first.figures["split"]) == (nwpu.KIND, "test"):
        lines = sorted(f"{o.sample.image.stem} {o.count.count}\n" for o in first.outcomes)
        write_text(out / "submission.txt", "".join(lines))
    write_text(out / "report.html", _evaluation_page(evaluations))


def _evaluation_page(evaluations: list[Evaluation]) -> str:
    figures, parts = evaluations[0].figures, []
    for evaluation in evaluations:
        protocol = evaluation.figures["protocol"]
        parts.append(
            html.heading(evaluation.counter.name + (f", protocol {protocol}" if protocol else ""))
        )
        parts.append(html.table(*figure_table(evaluation.figures)))
    if figures["items"]:
        parts.append(html.heading("Predicted against true counts"))
        parts.append(html.pictures((_scatter(evaluation), "") for evaluation in evaluations))
        by_error = sorted(evaluations[0].scored, key=lambda o: -abs(o.count.count - len(o.truth)))
        typical = by_error[max(_WORST_CASES, len(by_error) // 2) :][:2]
        for title, cases in (
            ("The worst cases", by_error[:_WORST_CASES]),
            ("Typical cases", typical),
        ):
            parts += [html.heading(title)] if cases else []
            parts += [_case(outcome, evaluations) for outcome in cases]
    histories = {e.counter.name: _history(checkpoint.locate(e.counter.name)) for e in evaluations}
    parts += _curves({name: history for name, history in histories.items() if history})
    if figures["problems"]:
        parts += [html.heading("Problems in the data"), *map(html.paragraph, figures["problems"])]
    return html.page(f"{figures['kind']}, {figures['split']}: {Path(figures['data']).name}", parts)


def _scatter(evaluation: Evaluation) -> Any:
    true = [len(outcome.truth) for outcome in evaluation.scored]
    return plots.scatter(true, [o.count.count for o in evaluation.scored], evaluation.counter.name)


def _case(outcome: Outcome, evaluations: list[Evaluation]) -> str:
    """The labels, then each model's overlay. Maps are not kept, so the picture is counted again."""
    picture, truth = load_picture(outcome.sample.image), outcome.truth
    labels = Count(len(truth), truth.points_xy, *picture.size, model="", prompt="labelled")
    panels = [(draw.overlay(picture, [labels]), str(outcome.sample.image))]
    for evaluation in evaluations:
        # A density model and a point model are asked different things of the same picture.
        asked = [o for o in evaluation.outcomes if o.sample.image == outcome.sample.image]
        asked.sort(key=lambda other: other.count.prompt != outcome.count.prompt)
        if asked:
            count = evaluation.counter.count(picture, asked[0].prompt, **evaluation.options)
            panels.append((count.plot(), count.model))
    return html.pictures(panels)


def _history(folder: Path) -> list[dict[str, Any]]:
    path = folder / checkpoint.HISTORY
    return json.loads(path.read_bytes()) if path.is_file() else []


def _curves(histories: dict[str, list[dict[str, Any]]]) -> list[str]:
    if not histories:
        return []
    return [
        html.heading("Training"),
        html.pictures((p, "") for p in plots.training_curves(histories)),
    ]


def save_training_report(info: ModelInfo, out: Path) -> None:
    parts = [
        html.paragraph(info.description),
        html.heading(
            f"Validation of the weights that were kept, from step {info.training['steps']}"
        ),
        *(html.table(*table) for table in training_tables(info.training)),
        *_curves({out.name: _history(out)}),
    ]
    write_text((out / checkpoint.HISTORY).with_name("report.html"), html.page(out.name, parts))
